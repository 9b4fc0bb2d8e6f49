package gcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/cloudsqlconn"
	"cloud.google.com/go/cloudsqlconn/errtype"
	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

// SQLDialer reaches Cloud SQL instances through Google's connector. It implements postgres.Instances.
type SQLDialer struct {
	connection *Connection

	mu     sync.Mutex
	dialer *cloudsqlconn.Dialer
}

// NewSQLDialer makes no call. The connector, which generates a key, is made at the first Dial.
func NewSQLDialer(c *Connection) *SQLDialer { return &SQLDialer{connection: c} }

func (d *SQLDialer) connector(ctx context.Context) (_ *cloudsqlconn.Dialer, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dialer != nil {
		return d.dialer, nil
	}
	// Cloud Run throttles the CPU between requests, which would stall a refresh in the background.
	options := []cloudsqlconn.Option{
		cloudsqlconn.WithLazyRefresh(), cloudsqlconn.WithIAMAuthN(), cloudsqlconn.WithBuiltInMetrics(false),
	}
	if c := d.connection; c.emulator != "" {
		token := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "emulator"})
		options = append(options, cloudsqlconn.WithAdminAPIEndpoint("http://"+c.emulator),
			cloudsqlconn.WithHTTPClient(c.plain), cloudsqlconn.WithIAMAuthNTokenSources(token, token))
	} else {
		// The token that goes into the client certificate is good for nothing but signing in.
		var login *auth.Credentials
		const scope = "https://www.googleapis.com/auth/sqlservice.login"
		if c.actsAs != "" {
			login, err = c.operator.credentialsOf(ctx, c.actsAs, scope)
		} else {
			login, err = credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{scope}})
		}
		if err != nil {
			return nil, err
		}
		options = append(options, cloudsqlconn.WithIAMAuthNCredentials(c.credentials, login))
	}
	d.dialer, err = cloudsqlconn.NewDialer(context.WithoutCancel(ctx), options...)
	return d.dialer, err
}

// Dial returns an encrypted connection to an instance. Without a User, it carries the bot's IAM credentials.
func (d *SQLDialer) Dial(ctx context.Context, server spec.DatabaseServer) (net.Conn, error) {
	dialer, err := d.connector(ctx)
	if err != nil {
		return nil, err
	}
	address := cloudsqlconn.WithPublicIP()
	if server.PrivateIP {
		address = cloudsqlconn.WithPrivateIP()
	}
	conn, err := dialer.Dial(ctx, server.Instance, address, cloudsqlconn.WithDialIAMAuthN(server.User == ""))
	if err == nil {
		return conn, nil
	}
	_, misconfigured := errors.AsType[*errtype.ConfigError](err)
	// The HTTP code decides, so that an error body with no status counts too. A quota can also answer 403.
	api, answered := errors.AsType[*googleapi.Error](err)
	denied := answered && (api.Code == http.StatusForbidden || api.Code == http.StatusNotFound)
	if misconfigured || denied && !fault.Is(classify(err), fault.Throttled) {
		return nil, sqlRefused("Cloud SQL refuses the bot; check the instance's name, that the Cloud SQL Admin API is on, " +
			"and that the bot has roles/cloudsql.client: " + err.Error())
	}
	return nil, err
}

// User returns the PostgreSQL user of the service account whose credentials the process has.
func (d *SQLDialer) User(ctx context.Context) (string, error) {
	email, err := d.account(ctx)
	if err != nil {
		return "", err
	}
	if email == "" {
		return "", sqlRefused("the database has no `user` in the policy, so this must run as the bot's service account: " +
			"run `gcloud auth application-default login --impersonate-service-account ACCOUNT`")
	}
	return strings.TrimSuffix(email, ".gserviceaccount.com"), nil
}

// account returns "" if the credentials are a person's.
func (d *SQLDialer) account(ctx context.Context) (string, error) {
	c := d.connection
	if c.actsAs != "" {
		return c.actsAs, nil
	}
	if c.emulator != "" {
		return "", sqlRefused("with an emulator, the database needs a `user` in the policy")
	}
	if len(c.credentials.JSON()) == 0 {
		return metadata.NewClient(&http.Client{Timeout: callTimeout}).EmailWithContext(ctx, "default")
	}
	var file struct {
		Email         string `json:"client_email"`
		Impersonation string `json:"service_account_impersonation_url"`
	}
	if err := json.Unmarshal(c.credentials.JSON(), &file); err != nil {
		return "", err
	}
	_, last := path.Split(file.Impersonation)
	return cmp.Or(strings.TrimSuffix(last, ":generateAccessToken"), file.Email), nil
}

func sqlRefused(message string) error {
	return &fault.Error{Kind: fault.Refused, Cause: fault.DatabaseRefused, Message: message}
}
