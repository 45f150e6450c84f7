package kafkatest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// writeCertificate makes one self-signed certificate, which serves as the authority, the broker's
// and the client's. It returns the file that holds it with its key, as the broker wants them.
func (s *Secure) writeCertificate(dir string) (keystore string, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: User},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})

	s.CertFile, s.KeyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	s.CAFile, keystore = s.CertFile, filepath.Join(dir, "keystore.pem")
	return keystore, errors.Join(certErr, keyErr,
		os.WriteFile(s.CertFile, certPEM, 0o600),
		os.WriteFile(s.KeyFile, keyPEM, 0o600),
		os.WriteFile(keystore, append(keyPEM, certPEM...), 0o600))
}
