package firestore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	api "cloud.google.com/go/firestore/apiv1"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"google.golang.org/grpc/keepalive"
)

// Open returns the ledger in a top-level collection. An empty database means
// the project's default one. It makes no call to Firestore.
//
// When FIRESTORE_EMULATOR_HOST is set, every call goes there in plain text,
// opts are ignored, and no credentials are looked up.
func Open(ctx context.Context, project, database, collection string, opts ...option.ClientOption) (*Backend, error) {
	if database == "" {
		database = "(default)"
	}
	if err := errors.Join(
		checkName("project", project), checkName("database", database), checkName("collection", collection),
	); err != nil {
		return nil, fmt.Errorf("open the Firestore ledger: %w", err)
	}
	b := &Backend{database: "projects/" + project + "/databases/" + database, collection: collection}
	b.headers = []string{"google-cloud-resource-prefix", b.database}

	if host := os.Getenv("FIRESTORE_EMULATOR_HOST"); host != "" {
		conn, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(host, "http://"),
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithNoProxy(),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
		if err != nil {
			return nil, fmt.Errorf("open the Firestore ledger: FIRESTORE_EMULATOR_HOST: %w", err)
		}
		opts = []option.ClientOption{option.WithGRPCConn(conn)}
		// The emulator exempts this token from security rules, as Firestore
		// does a service account.
		b.headers = append(b.headers, "authorization", "Bearer owner")
	}
	// A connection that died in silence would fail every call until the kernel gave it up.
	pings := grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 31 * time.Second, Timeout: 10 * time.Second})
	client, err := api.NewClient(ctx, append([]option.ClientOption{option.WithGRPCDialOption(pings)}, opts...)...)
	if err != nil {
		return nil, fmt.Errorf("open the Firestore ledger: %w", err)
	}
	// No retries: the repeat of a commit whose answer was lost would fail its
	// own precondition, and an applied write would look like a conflict.
	client.CallOptions.Commit = nil
	// Backend.read retries these, also when they fail in mid-stream.
	client.CallOptions.BatchGetDocuments = nil
	client.CallOptions.RunQuery = nil
	b.client = client
	return b, nil
}

func checkName(kind, name string) error {
	if name == "" || strings.Contains(name, "/") {
		return fmt.Errorf("the %s must be a name with no slash, not %q", kind, name)
	}
	return nil
}
