package fakegoogle

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// GetProjectPolicy reads the project's IAM policy.
const GetProjectPolicy wire.Op = "cloudresourcemanager.projects.getIamPolicy"

type projectBinding struct {
	Role      string            `json:"role"`
	Members   []string          `json:"members"`
	Condition map[string]string `json:"condition,omitempty"`
}

func bindingOf(account, role, condition string) projectBinding {
	binding := projectBinding{Role: role, Members: []string{accountMember + account}}
	if condition != "" {
		binding.Condition = map[string]string{"title": "condition", "expression": condition}
	}
	return binding
}

// ListProjectRole adds a binding to the project's policy as it is read. No method enforces the binding.
func (s *Server) ListProjectRole(account, role, condition string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inspection.bindings = append(s.inspection.bindings, bindingOf(account, role, condition))
}

func (s *Server) getProjectPolicy(context.Context, request) wire.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	bindings := slices.Clone(s.inspection.bindings)
	for _, account := range slices.Sorted(maps.Keys(s.secretPrefixes)) {
		if prefix := s.secretPrefixes[account]; prefix != "" {
			condition := fmt.Sprintf("resource.name.startsWith(%q)", s.secretName(prefix))
			bindings = append(bindings, bindingOf(account, accessorRole, condition))
		}
	}
	return wire.JSON(http.StatusOK, map[string]any{"version": 3, "bindings": bindings})
}
