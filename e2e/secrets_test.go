//go:build brokers && unix

package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

// Every secret in these tests has this in it.
const secret = "hush-7f3a9c1e5b"

func (d *deployment) keptSecret(where, text string) {
	d.Helper()
	if strings.Contains(text, secret) {
		d.Errorf("%s shows a secret:\n%s", where, text)
	}
}

func TestSecretsReachOnlyThePartner(t *testing.T) {
	const settings = `rate: 20/s
store_credentials: true
headers: {X-Api-Key: "${PARTNER_KEY}"}
auth: {tokens: [{name: operator, token: "${ADMIN_TOKEN}", role: admin}]}`
	const key, token = "partner-" + secret, "admin-" + secret
	onEach(t, everyStore, settings, func(d *deployment) {
		d.env = []string{"PARTNER_KEY=" + key, "ADMIN_TOKEN=" + token}
		n := d.serve()
		n.Token = "wrong-" + secret
		answer := d.do(n, http.MethodPost, routePath+"/jobs", "{}")
		if d.keptSecret("a refusal", string(answer.Body)); answer.Status != http.StatusUnauthorized {
			d.Errorf("a wrong token got %d", answer.Status)
		}

		n.Token = token
		d.partner.Mode(partner.Reply{Status: http.StatusBadRequest, Headers: []string{"Set-Cookie: s=" + secret}, Body: []byte("bad key " + key)}, time.Hour)
		must(d.T, n.Call(http.MethodPost, routePath+"/jobs", `{"id":"one","headers":{"Authorization":"Bearer job-`+secret+`"}}`, nil))
		d.awaitLetters(n, "rejected", 1)
		if sent := d.partner.Arrivals("")[0].Headers; sent.Get("X-Api-Key") != key || sent.Get("Authorization") != "Bearer job-"+secret || sent.Get("Shaper-Token") != "" {
			d.Errorf("the partner got the headers %v", sent)
		}
		for _, path := range []string{"/v1/routes", routePath, routePath + "/jobs/one", routePath + "/dead-letters", routePath + "/dead-letters/one", "/metrics"} {
			answer := d.do(n, http.MethodGet, path, "")
			if d.keptSecret(path, string(answer.Body)); answer.Status != http.StatusOK {
				d.Errorf("%s got %d", path, answer.Status)
			}
		}
		d.keptSecret("shaper check", d.run("check", "--config", d.configPath()))

		d.configure(strings.Replace(settings, "role: admin", "role: overlord", 1))
		n.Signal(syscall.SIGHUP)
		d.awaitLog(n, "overlord")
		must(d.T, n.Stop())
		d.keptSecret("the log", n.Output())
	})
}

func TestAWrongRedisPasswordIsNotShown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	d := deploy(t, redisStore("redis://nobody:"+secret+"@"+server.Addr), "rate: 5/s")
	d.keptSecret("the message", d.refusesToServe(server.Addr, "password"))
}
