package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/previewbot/previewbot/internal/gateway/grant"
)

// workflow is a GitHub Actions run, as its OIDC token describes it.
type workflow struct {
	jwt.Claims
	Repo  string `json:"repository_id"`
	Event string `json:"event_name"`
	Actor string `json:"actor"`
}

// serveWorkflow ends the request when the token expires.
func (g *Gateway) serveWorkflow(w http.ResponseWriter, r *http.Request, token string) {
	switch run, err := g.verifyWorkflow(r.Context(), token); {
	case errors.Is(err, errRefused):
		refuse(w, http.StatusUnauthorized, TokenHeader+" was "+err.Error())
	case err != nil:
		g.unavailable(w, r, err)
	default:
		ctx, cancel := context.WithTimeout(r.Context(), run.Expiry.Time().Sub(g.options.Now()))
		defer cancel()
		g.forward(w, r.WithContext(ctx), viewer{name: "actions:" + run.Actor})
	}
}

func (g *Gateway) verifyWorkflow(ctx context.Context, token string) (run workflow, _ error) {
	if g.options.ActionsIssuer == "" {
		return run, fmt.Errorf("%w: this gateway knows no issuer", errRefused)
	}
	if err := g.actionsIssuer.verify(ctx, token, &run); err != nil {
		return run, err
	}
	if err := grant.Validate(run.Claims, g.options.ActionsIssuer, g.options.Now(), g.options.Origin,
		g.options.Origin+"/"); err != nil {
		return run, fmt.Errorf("%w: %w; ask for a new one with the audience %s", errRefused, err, g.options.Origin)
	}
	if run.Repo != strconv.FormatInt(g.options.Repo, 10) {
		return run, fmt.Errorf("%w: the token is another repository's", errRefused)
	}
	// No claim says whether a run is for a fork. So only events that need write access are accepted.
	switch run.Event {
	case "deployment_status", "deployment", "push", "workflow_dispatch", "schedule":
		return run, nil
	default:
		return run, fmt.Errorf("%w: the event %q is not accepted, as a fork might start it; use deployment_status",
			errRefused, run.Event)
	}
}
