// Package e2e tests the built binaries, as processes, on every back end. Its tests need the
// build tag brokers and the programs that `make test` installs.
//
// Safety is asserted exactly: the cap at the partner, no lost job, no repeat that the promises
// forbid. Progress gets generous deadlines, so that a busy machine fails nothing. Use of the cap,
// evenness and takeover times are measured in bench/.
package e2e
