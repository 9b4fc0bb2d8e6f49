package wire

import (
	"net"
	"testing"
)

// If FreeAddress did not claim its ports, 600 random ports would almost certainly include a duplicate.
func TestAFreeAddressIsGivenOutOnceAndCanBeListenedOn(t *testing.T) {
	given := map[string]bool{}
	for range 600 {
		address, err := FreeAddress(t.Context())
		if err != nil || given[address] {
			t.Fatalf("got %q, %v; given before: %t", address, err, given[address])
		}
		given[address] = true
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
	}
}
