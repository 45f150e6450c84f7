package cli

import (
	"os"
	"regexp"
	"strconv"
	"testing"
)

func TestDemoAccountsForEveryJob(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	out := expect(t, Shaper(), "demo", 0, "a burst of 200 requests", "400 jobs accepted, 400 delivered")
	posted, seen := 0, 0
	for _, row := range regexp.MustCompile(`(?m)^ +[\d.]+s +(\d+)[ █]+(\d+)`).FindAllStringSubmatch(out, -1) {
		in, _ := strconv.Atoi(row[1])
		sent, _ := strconv.Atoi(row[2])
		posted, seen = posted+in, seen+sent
		if sent > 50 {
			t.Errorf("%d requests left in a quarter of a second, at 100/s", sent)
		}
	}
	if left, _ := os.ReadDir(temp); posted != 400 || seen < 400 || len(left) > 0 {
		t.Errorf("the chart shows %d in and %d out, and %v is left behind:\n%s", posted, seen, left, out)
	}
}

func TestDemoServeKeepsRoutesBusy(t *testing.T) {
	out := background(t, Shaper(), "demo --serve --port 0")
	t.Setenv("SHAPER_SERVER", await(t, out.String, loopbackURL))
	awaitOutput(t, "status", `crm +50/s +[1-9]`)
	awaitOutput(t, "status --route stores", "key megastore")
	awaitOutput(t, "dlq list --route billing", "rejected")
}
