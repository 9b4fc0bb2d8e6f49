package fakegoogle

import (
	"slices"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/protobuf/proto"
)

// This file holds what a person can see and do in Google's console. These methods do not go through the tap.

// ServiceIDs returns the sorted ids of the services in every region.
func (s *Server) ServiceIDs() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ids []string
	for _, svc := range s.services {
		ids = append(ids, svc.id)
	}
	slices.Sort(ids)
	return ids
}

// Service returns a copy of a service, or nil if there is none.
func (s *Server) Service(id string) *runpb.Service {
	s.mu.Lock()
	defer s.mu.Unlock()
	svc, err := s.serviceOf(s.requestFor(id))
	if err != nil {
		return nil
	}
	return proto.CloneOf(svc.state)
}

// Serving returns a copy of the revision that has a service's traffic, or nil.
func (s *Server) Serving(id string) *runpb.Revision {
	s.mu.Lock()
	defer s.mu.Unlock()
	svc, err := s.serviceOf(s.requestFor(id))
	if err != nil || svc.serving == nil {
		return nil
	}
	return proto.CloneOf(svc.serving.state)
}

// Create creates a service as someone other than the bot, and starts its rollout.
func (s *Server) Create(id string, want *runpb.Service) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.create(s.project.Region, id, proto.CloneOf(want), write{})
	return err
}

// Edit changes a service, as a person in the console would, and starts the rollout. change must not call the server.
func (s *Server) Edit(id string, change func(*runpb.Service)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	svc, err := s.serviceOf(s.requestFor(id))
	if err != nil {
		return err
	}
	next := proto.CloneOf(svc.state)
	next.Ingress = svc.ingress
	change(next)
	_, err = s.accept(svc, next, write{})
	return err
}

// Delete starts to delete a service, as a person in the console would.
func (s *Server) Delete(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.deleteService(s.requestFor(id))
	return err
}

// SetActAs sets whether the caller may deploy as a service account. By default, the caller may.
func (s *Server) SetActAs(account string, allowed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noActAs[account] = !allowed
}
