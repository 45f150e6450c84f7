package spelling

import "testing"

func TestNearest(t *testing.T) {
	names := []string{"id", "path", "rate", "max_queue_depth", "max_queue_depth_per_key"}
	for word, want := range map[string]string{
		"pth": "path", "ptah": "path", "rates": "rate", "PATH": "path", "maxQueueDepth": "max_queue_depth",
		"max_queue_dept_per_key": "max_queue_depth_per_key", "email": "", "to": "", "": "",
	} {
		if got := Nearest(word, names); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}
