package route

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestSecretsPrintMasked(t *testing.T) {
	key := Key{Headers: map[string]Secret{"Authorization": "hunter2"}}
	var out strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		fmt.Fprintf(&out, verb, key)
	}
	if err := json.NewEncoder(&out).Encode(key); err != nil {
		t.Fatal(err)
	}
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "key", key)
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "secret", key.Headers["Authorization"])
	if strings.Contains(out.String(), "hunter2") || strings.Count(out.String(), Mask) != 9 {
		t.Error(out.String())
	}
}

func TestMaskURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://a.example/v2":          "https://a.example/v2",
		"redis://:pw@host:6379/0":       "redis://***@host:6379/0",
		"redis://u:p@ss/w@host":         "redis://***@host",
		"redis://u:p#w@host":            "redis://***",
		"https://a.example/v2?key=pw":   "https://a.example/v2?***",
		"https://a.example?m=a@b&key=c": "https://***",
		"u:pw@host:6379":                "***@host:6379",
	} {
		if got := MaskURL(text); got != want {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}
