package route

import "testing"

func TestBytes(t *testing.T) {
	for text, want := range map[string]Bytes{"900000": 900_000, "256MB": 256e6, "256 mb": 256e6, "1.5KiB": 1536, "1Gi": 1 << 30, "0.1MB": 1e5, "7B": 7} {
		got, err := ParseBytes(text)
		if again, _ := ParseBytes(got.String()); err != nil || got != want || again != want {
			t.Errorf("%s gave %d (%v), printed as %s", text, got, err, got)
		}
	}
	for _, text := range []string{"", "-1", "1.5", "900.000", "5M", "1,5MB", "MB", "99999999999TB"} {
		if got, err := ParseBytes(text); err == nil {
			t.Errorf("%q gave %d", text, got)
		}
	}
}
