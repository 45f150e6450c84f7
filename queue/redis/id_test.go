package redis

import "testing"

func TestOnlyAMadeIDHasAnOrigin(t *testing.T) {
	const position, nonce = "1798874184123-40", "\x00\xffnonce!"
	if got := originOf(madeID(position, nonce)); got != nonce+position {
		t.Errorf("the origin is %q", got)
	}
	for _, id := range []string{
		"", "inv-1042", "-0123456789abcdef", "1--0123456789abcdef", "01-0-0123456789abcdef", "+1-0-0123456789abcdef",
		"1-0-0123456789ABCDEF", "1-0-0123456789abcdeg", "99999999999999999999-0-0123456789abcdef",
	} {
		if got := originOf(id); got != "" {
			t.Errorf("%q has the origin %q", id, got)
		}
	}
}
