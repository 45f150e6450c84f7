//go:build !linux

package owner

func newAlarm() (alarm, error) { return newPlainAlarm(), nil }
