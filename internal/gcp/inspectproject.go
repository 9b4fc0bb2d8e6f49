package gcp

import "context"

// ProjectBinding is one binding of a project's IAM policy.
type ProjectBinding struct {
	Role      string
	Members   []string
	Condition struct{ Title, Expression string }
}

// ProjectBindings returns a project's own bindings, with their conditions. It leaves out what the project inherits.
func (c *Connection) ProjectBindings(ctx context.Context, id string) ([]ProjectBinding, error) {
	project := ProjectResource(id)
	reply, err := callJSON[struct{ Bindings []ProjectBinding }](ctx, c, project.api, project.path+":getIamPolicy",
		map[string]map[string]int{"options": {"requestedPolicyVersion": 3}})
	return reply.Bindings, err
}
