package ledgertest

import (
	"net"
	"os"
	"testing"
)

const emulatorHelp = `FIRESTORE_EMULATOR_HOST is not set. Install Google's Firestore emulator, which needs Java
(gcloud components install cloud-firestore-emulator, or the package google-cloud-cli-firestore-emulator), then run:
	.ci/with-firestore go test ./...`

// FirestoreEmulator returns the host and port of the Firestore emulator, from
// FIRESTORE_EMULATOR_HOST. Without one it skips the test, or fails it under
// CI=true. It fails the test if the host is not on this machine.
func FirestoreEmulator(t testing.TB) string {
	t.Helper()
	address := os.Getenv("FIRESTORE_EMULATOR_HOST")
	if address == "" {
		if os.Getenv("CI") == "true" {
			t.Fatal(emulatorHelp)
		}
		t.Skip(emulatorHelp)
	}
	host, _, err := net.SplitHostPort(address)
	if err != nil || (host != "localhost" && !net.ParseIP(host).IsLoopback()) {
		t.Fatalf("FIRESTORE_EMULATOR_HOST is %q; tests take only a loopback host and port, such as 127.0.0.1:8181", address)
	}
	return address
}
