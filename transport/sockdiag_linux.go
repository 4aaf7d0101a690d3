package transport

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// These mirror linux/inet_diag.h.
type (
	diagID struct {
		SourcePort, DestinationPort [2]byte
		Source, Destination         [16]byte
		Interface                   uint32
		Cookie                      [2]uint32
	}
	diagRequest struct {
		Header                 unix.NlMsghdr
		Family, Protocol, _, _ uint8
		States                 uint32
		ID                     diagID
	}
	diagReply struct {
		Header     unix.NlMsghdr
		_, State   uint8
		_, _       uint8
		ID         diagID
		_, _, _    uint32
		UID, Inode uint32
	}
)

var errNoSocket = errors.New("no such socket")

// findSocket asks sock_diag for the one TCP socket with these ends.
func findSocket(source, destination netip.AddrPort) (reply diagReply, err error) {
	const noCookie = ^uint32(0)
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: ^uint32(0)}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if source.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	id := &request.ID
	id.Cookie = [2]uint32{noCookie, noCookie}
	binary.BigEndian.PutUint16(id.SourcePort[:], source.Port())
	binary.BigEndian.PutUint16(id.DestinationPort[:], destination.Port())
	copy(id.Source[:], source.Addr().AsSlice())
	copy(id.Destination[:], destination.Addr().AsSlice())

	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return reply, err
	}
	defer unix.Close(fd)
	buffer, _ := binary.Append(make([]byte, 0, 512), binary.NativeEndian, request)
	if _, err := unix.Write(fd, buffer); err != nil {
		return reply, err
	}
	n, err := unix.Read(fd, buffer[:cap(buffer)]) // the kernel has answered during the write
	if err != nil {
		return reply, err
	}
	_, err = binary.Decode(buffer[:n], binary.NativeEndian, &reply)
	// Where there is no such connection, the kernel answers with whatever listens on its port.
	if err != nil || reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY ||
		reply.State == unix.BPF_TCP_LISTEN || reply.ID.DestinationPort != id.DestinationPort {
		return reply, errNoSocket
	}
	return reply, nil
}
