package fakegoogle

import (
	"slices"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/protobuf/proto"
)

// This file is what a person can see and do in Google's console. None of it
// goes through the tap.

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
	svc, err := s.serviceOf(s.at(id))
	if err != nil {
		return nil
	}
	return proto.CloneOf(svc.state)
}

// Serving returns a copy of the revision that has a service's traffic, or nil.
func (s *Server) Serving(id string) *runpb.Revision {
	s.mu.Lock()
	defer s.mu.Unlock()
	svc, err := s.serviceOf(s.at(id))
	if err != nil || svc.serving == nil {
		return nil
	}
	return proto.CloneOf(svc.serving.state)
}

// Create starts the rollout of a service that someone else deploys.
func (s *Server) Create(id string, want *runpb.Service) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.create(s.project.Region, id, proto.CloneOf(want), write{})
	return err
}

// Edit changes a service by hand and starts the rollout. change must not call
// the server.
func (s *Server) Edit(id string, change func(*runpb.Service)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	svc, err := s.serviceOf(s.at(id))
	if err != nil {
		return err
	}
	next := proto.CloneOf(svc.state)
	next.Ingress = svc.ingress
	change(next)
	_, err = s.accept(svc, next, write{})
	return err
}

// Delete starts the deletion of a service by hand.
func (s *Server) Delete(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.deleteService(s.at(id))
	return err
}

// SetActAs says whether the caller may deploy as a service account. It may,
// until told otherwise.
func (s *Server) SetActAs(account string, allowed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noActAs[account] = !allowed
}
