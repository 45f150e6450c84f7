//go:build unix

package redistest

import "syscall"

// Freeze stops the process, so that its connections stay open and get no answer.
func (s *Server) Freeze() { s.process.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (s *Server) Thaw() { s.process.Signal(syscall.SIGCONT) }
