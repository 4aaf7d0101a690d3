package process

import "golang.org/x/sys/unix"

const (
	auditArch = unix.AUDIT_ARCH_AARCH64
	sysChmod  = 1<<32 - 1 // there is none
)

func legacyAttributeCalls() []uint32 { return nil }
