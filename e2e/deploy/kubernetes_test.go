//go:build brokers && linux

package deploy

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/egressshaper/egress-shaper/internal/partner"
	"github.com/egressshaper/egress-shaper/internal/redistest"
)

type manifests struct {
	deployment *apps.Deployment
	config     *core.ConfigMap
	service    *core.Service
	budget     *policy.PodDisruptionBudget
}

// readManifests decodes with Kubernetes' own types, and refuses unknown and repeated fields.
func readManifests(t *testing.T) (m manifests) {
	t.Helper()
	scheme, kinds := runtime.NewScheme(), runtime.NewSchemeBuilder(apps.AddToScheme, core.AddToScheme, policy.AddToScheme)
	must(t, kinds.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	files, err := os.ReadDir(root + "/deploy/kubernetes")
	must(t, err)
	for _, file := range files {
		object, _, err := decoder.Decode([]byte(source(t, "deploy/kubernetes/"+file.Name())), nil, nil)
		must(t, err)
		switch o := object.(type) {
		case *apps.Deployment:
			m.deployment = o
		case *core.ConfigMap:
			m.config = o
		case *core.Service:
			m.service = o
		case *policy.PodDisruptionBudget:
			m.budget = o
		}
	}
	return m
}

func TestTheManifestsReferToEachOther(t *testing.T) {
	m := readManifests(t)
	pod := m.deployment.Spec.Template
	container := pod.Spec.Containers[0]
	for _, selector := range []labels.Set{m.deployment.Spec.Selector.MatchLabels, m.service.Spec.Selector, m.budget.Spec.Selector.MatchLabels} {
		if len(selector) == 0 || !selector.AsSelector().Matches(labels.Set(pod.Labels)) {
			t.Errorf("%v does not select the pods", selector)
		}
	}
	port := container.Ports[0]
	for _, name := range []string{m.service.Spec.Ports[0].TargetPort.StrVal, container.StartupProbe.HTTPGet.Port.StrVal,
		container.LivenessProbe.HTTPGet.Port.StrVal, container.ReadinessProbe.HTTPGet.Port.StrVal} {
		if name != port.Name {
			t.Errorf("no port is named %q", name)
		}
	}
	if listen := fmt.Sprintf("listen: 0.0.0.0:%d\n", port.ContainerPort); !strings.Contains(m.config.Data["shaper.yaml"], listen) {
		t.Errorf("the config lacks %s", listen)
	}
	if mount, volume := container.VolumeMounts[0], pod.Spec.Volumes[0]; mount.Name != volume.Name || volume.ConfigMap.Name != m.config.Name || mount.SubPath != "" {
		t.Errorf("the whole ConfigMap must be mounted, or no change reaches the pod: %v", mount)
	}
}

// project lays out a ConfigMap as the kubelet does: a new directory, and a swap of one link.
func project(t *testing.T, dir, text string) {
	t.Helper()
	version, err := os.MkdirTemp(dir, "..version")
	must(t, err)
	write(t, version+"/shaper.yaml", text)
	must(t, os.Symlink(filepath.Base(version), dir+"/..data_tmp"))
	must(t, os.Rename(dir+"/..data_tmp", dir+"/..data"))
	if err := os.Symlink("..data/shaper.yaml", dir+"/shaper.yaml"); !os.IsExist(err) {
		must(t, err)
	}
}

func TestThePodAsAProcess(t *testing.T) {
	t.Parallel()
	m := readManifests(t)
	pod := m.deployment.Spec.Template.Spec
	container := pod.Containers[0]
	p, err := partner.Start("127.0.0.1:0", partner.Options{Detail: true})
	must(t, err)
	t.Cleanup(p.Close)
	redis, dir := redistest.Start(t), t.TempDir()
	config := swap(t, m.config.Data["shaper.yaml"], "https://api.partner.example", p.URL())
	project(t, dir, config)

	// The Secret has just the keys that the manual has you give it.
	var env []string
	for _, key := range regexp.MustCompile(`--from-literal=(\w+)=`).FindAllStringSubmatch(source(t, "docs/operations.md"), -1) {
		env = append(env, key[1]+"=secret-"+key[1])
	}
	env = append(env, "REDIS_URL="+redis.URL)
	var fields []string // a variable may use those before it
	for _, v := range container.Env {
		value := strings.NewReplacer(fields...).Replace(v.Value)
		if v.ValueFrom != nil {
			value = map[string]string{"status.podIP": "127.0.0.7"}[v.ValueFrom.FieldRef.FieldPath]
		}
		env, fields = append(env, v.Name+"="+value), append(fields, "$("+v.Name+")", value)
	}
	argv := imageStages(t)["shaper"].entrypoint
	for _, arg := range container.Args {
		argv = append(argv, strings.Replace(arg, container.VolumeMounts[0].MountPath, dir, 1))
	}

	needed := graceOf(t, env, "--config", dir+"/shaper.yaml") + time.Duration(container.Lifecycle.PreStop.Sleep.Seconds)*time.Second
	if allowed := time.Duration(*pod.TerminationGracePeriodSeconds) * time.Second; allowed <= needed {
		t.Errorf("the pod is killed after %s, and may need %s", allowed, needed)
	}

	// StartNode reads the address from a log in text.
	n := startNode(t, env, append(argv, "--log-format", "text")...)
	awaitOutput(t, n.Process, "advertise_url=http://127.0.0.7:8080")
	probe := func(probe *core.Probe, want int) {
		t.Helper()
		await(t, func() error {
			answer, err := n.Do(http.MethodGet, probe.HTTPGet.Path, "")
			if err == nil && answer.Status != want {
				err = fmt.Errorf("%s answers %d, want %d", probe.HTTPGet.Path, answer.Status, want)
			}
			return err
		})
	}
	probe(container.StartupProbe, http.StatusOK)
	probe(container.ReadinessProbe, http.StatusOK)

	n.Token = "secret-PRODUCER_TOKEN"
	project(t, dir, config+"  - {name: added, target: "+p.URL()+", rate: 1/s}\n")
	await(t, func() error { return n.Call(http.MethodGet, "/v1/routes/added", "", nil) })
	await(t, func() error { return n.Call(http.MethodGet, "/proxy/crm/contacts", "", nil) })
	if got := p.Arrivals("/v2/contacts")[0].Headers.Get("Authorization"); got != "Bearer secret-CRM_API_KEY" {
		t.Errorf("the partner got the credential %q", got)
	}

	// An outage of the store takes the pod out of the Service, and does not restart it.
	n.Token = ""
	redis.Kill()
	probe(container.ReadinessProbe, http.StatusServiceUnavailable)
	probe(container.LivenessProbe, http.StatusOK)
}
