package cli

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

func TestARenewedCertificateIsTakenUp(t *testing.T) {
	secure := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(secure.Close)
	file := filepath.Join(t.TempDir(), "ca.pem")
	trust := func(der []byte) {
		if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	other, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	trust(other)
	n, _ := serve(t, "rate: 100/s\ntarget: "+secure.URL+"\nretry: {max_backoff: 100ms}\ntls: {ca_file: '"+file+"'}\n")
	submit(t, n, "default", `{}`)
	awaitOutput(t, "status", `(?s)1/10000.*certificate`)
	trust(secure.Certificate().Raw)
	awaitOutput(t, "status", `0/10000 +0 +0s +0 +idle`)
}
