package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/egressshaper/egress-shaper/internal/spelling"
	"github.com/egressshaper/egress-shaper/queue/kafka"
	"github.com/egressshaper/egress-shaper/shaper/route"
)

// validate checks what was decoded. paths[i] is where the keys of route i are reported.
func (l *loader) validate(cfg *Config, paths []string) {
	l.report("", cfg.processFaults()...)
	l.reportError(cfg.Auth.Validate())
	switch cfg.Backend {
	case RedisBackend:
		l.reportError(cfg.Redis.Validate())
	case KafkaBackend:
		l.reportError(cfg.Kafka.Validate())
	}
	between, topics, files := route.SetFaults(cfg.Routes), cfg.kafkaFaults(), map[route.TLS]route.Faults{}
	for i := range cfg.Routes {
		r := &cfg.Routes[i]
		if _, checked := files[r.TLS]; !checked {
			files[r.TLS] = l.tlsFaults(r.TLS)
		}
		l.report(paths[i], slices.Concat(r.Faults(), between[i], topics[i], files[r.TLS])...)
	}
}

// report places the faults of the route at path, or of the top level, where their keys are written.
// It leaves out a key that could not be decoded, which has its fault already.
func (l *loader) report(path string, faults ...route.Fault) {
	for _, f := range faults {
		if f.Field == "rate" && (l.origins[join(path, intervalKey)].failed || l.origins[intervalKey].failed) {
			continue
		}
		if !l.has(join(path, f.Field)) && l.has(f.Field) || strings.HasPrefix(f.Field, "keys_file[") {
			l.place(f)
		} else {
			f.Field = join(path, f.Field)
			l.place(f)
		}
	}
}

// place adds a fault at its key or, for a key that is missing, at the nearest one around it.
func (l *loader) place(f route.Fault) {
	at, written := l.origins[f.Field]
	if written && at.written != "" && f.Value != "" {
		f.Value = at.written
	}
	for outer := f.Field; !written && strings.ContainsAny(outer, ".["); {
		outer = outer[:strings.LastIndexAny(outer, ".[")]
		at, written = l.origins[outer]
	}
	if !at.failed {
		l.faults = append(l.faults, Fault{f, at.name, at.line})
	}
}

// reportError takes another package's faults: route.Faults, or errors that start with their key.
func (l *loader) reportError(err error) {
	if faults, ok := errors.AsType[route.Faults](err); ok {
		l.report("", faults...)
	} else if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			if field, problem, ok := strings.Cut(line, ": "); ok && !strings.Contains(field, " ") {
				l.place(route.Fault{Field: field, Problem: problem})
			} else {
				l.faults = append(l.faults, Fault{Fault: route.Fault{Problem: line}})
			}
		}
	}
}

func (c *Config) processFaults() route.Faults {
	var fs route.Faults
	host, port, err := net.SplitHostPort(c.Listen)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	fs.Require(err == nil, "listen", route.MaskURL(c.Listen), "must be a host and a port, such as 127.0.0.1:8080")
	fs.Require(err != nil || isLoopback(host) || c.Auth.None || len(c.Auth.Tokens) > 0, "listen", c.Listen,
		"other hosts can reach this address, so it needs auth.tokens, or `auth: none` to let anyone in")
	if c.AdvertiseURL != "" {
		problem := route.URLProblem(c.AdvertiseURL)
		fs.Require(problem == "", "advertise_url", route.MaskURL(c.AdvertiseURL), problem)
	}
	fs.Require(c.Backend != EmbeddedBackend || c.Embedded.Path != "", "embedded.path", "", "is required")
	fs.Require(c.ShutdownGrace > 0 && c.ShutdownGrace <= time.Hour, "shutdown_grace", c.ShutdownGrace, "must be above 0s and at most 1h")

	known := make([]string, len(c.Routes))
	for i := range c.Routes {
		known[i] = c.Routes[i].Name
	}
	for i, token := range c.Auth.Tokens {
		field := fmt.Sprintf("auth.tokens[%d].routes", i)
		fs.Require(token.Routes == nil || len(token.Routes) > 0, field, "", "is empty; leave it out to mean every route")
		for _, name := range token.Routes {
			if len(known) == 0 || slices.Contains(known, name) {
				continue
			}
			problem := "no route has this name"
			if near := spelling.Nearest(name, known); near != "" {
				problem += "; did you mean " + near + "?"
			}
			fs.Require(false, field, name, problem)
		}
	}
	return fs
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// kafkaFaults lists, for each route, what it asks of Kafka and cannot have.
func (c *Config) kafkaFaults() []route.Faults {
	faults := make([]route.Faults, len(c.Routes))
	// Kafka holds names that differ only in dots and underscores to collide.
	fold := strings.NewReplacer("_", ".").Replace
	uses := map[string]string{}
	for i := range c.Routes {
		r := &c.Routes[i]
		faults[i].Require(r.SourceTopic == "" || c.Backend == KafkaBackend, "source_topic", r.SourceTopic, "needs `queue_backend: kafka`")
		faults[i].Require(r.MaxJobBytes <= kafka.MaxJobBytes || c.Backend != KafkaBackend, "max_job_bytes", r.MaxJobBytes,
			fmt.Sprintf("must be at most %v on Kafka", route.Bytes(kafka.MaxJobBytes)))
		uses[fold(c.Kafka.Prefix+"."+r.Name+".jobs")] = "the jobs of route " + r.Name
		uses[fold(c.Kafka.Prefix+"."+r.Name+".journal")] = "the journal of route " + r.Name
		if r.SourceTopic != "" && uses[fold(r.SourceTopic)] == "" {
			uses[fold(r.SourceTopic)] = "the jobs of route " + r.Name
		}
	}
	for i := range c.Routes {
		r := &c.Routes[i]
		if topic := r.DeadLetterQueue.RoutingKey; topic != "" && c.Backend == KafkaBackend {
			use, taken := uses[fold(topic)]
			faults[i].Require(!taken, "dead_letter_queue.routing_key", topic, "this topic holds "+use)
		}
	}
	return faults
}

// tlsFaults tries a route's PEM files now, so that a bad one does not wait for the first job.
func (l *loader) tlsFaults(files route.TLS) route.Faults {
	var fs route.Faults
	read := func(field, path string) []byte {
		if path == "" {
			return nil
		}
		data, err := l.files.read(path)
		if err != nil {
			fs.Require(false, field, pathOrMask(path), "cannot be read: "+err.Error())
			return nil
		}
		return []byte(data)
	}
	ca, cert, key := read("tls.ca_file", files.CAFile), read("tls.cert_file", files.CertFile), read("tls.key_file", files.KeyFile)
	if ca != nil {
		fs.Require(x509.NewCertPool().AppendCertsFromPEM(ca), "tls.ca_file", files.CAFile, "holds no PEM certificate")
	}
	if cert != nil && key != nil {
		_, err := tls.X509KeyPair(cert, key)
		fs.Require(err == nil, "tls.cert_file", files.CertFile, fmt.Sprint("does not make a pair with key_file: ", err))
	}
	return fs
}

// pathOrMask hides a key that was pasted where its path belongs.
func pathOrMask(path string) string {
	if strings.Contains(path, "-----BEGIN") {
		return route.Mask
	}
	return path
}
