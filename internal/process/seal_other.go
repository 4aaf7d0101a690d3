//go:build !linux || !(amd64 || arm64)

package process

// CanSeal reports whether a Sandbox can be sealed. That needs Linux on amd64 or arm64.
func CanSeal() bool { return false }

func sealThread([]string) error { return errCannotSeal }
