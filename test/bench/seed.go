package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/spec"
)

// seeder makes copies of a ready preview in the ledger, in GitHub and in Cloud Run. No bot may be running.
type seeder struct {
	*testbed
	tables   ledger.Tables
	original ledger.Key
	records  int
}

func (s *seeder) growTo(ctx context.Context, records int) error {
	s.GitHub.SetWebhookURL("")
	original, _, err := s.tables.Records.Get(ctx, s.original.String())
	for err == nil && s.records < records {
		err = s.addRepository(ctx, original, min(100, records-s.records))
	}
	return err
}

func (s *seeder) addRepository(ctx context.Context, original ledger.Record, previews int) error {
	name := fmt.Sprintf("copy%d", s.records)
	repo := s.Installation.AddRepo(name)
	head, err := s.Commit(repo, backend(fakegoogle.Starts))
	if err != nil {
		return err
	}
	text, err := json.Marshal(original)
	if err != nil {
		return err
	}
	var slots []int
	for range previews {
		s.records++
		from, to := original.Services[0].Ref.Name, fmt.Sprintf("backend-gh-%d", s.records)
		var record ledger.Record
		err := json.Unmarshal([]byte(strings.NewReplacer(from, to, original.Pull.Head, head).Replace(string(text))), &record)
		if err != nil {
			return err
		}
		record.Key = ledger.Key{Repo: repo.ID(), Number: s.records}
		record.Pull.Number, record.Pull.Repository = s.records, sandbox.Owner+"/"+name
		repo.Open(fakegithub.Proposal{Number: s.records, Head: head, Labels: record.Pull.Labels})

		service := s.Google.Service(from)
		service.Name = ""
		maps.Copy(service.Labels, spec.Owner{App: sandbox.AppID, Repo: repo.ID(), Number: s.records}.Mark("backend").Labels())
		if err := s.Google.Create(to, service); err != nil {
			return err
		}
		resource := record.Resource(ledger.Resource{Kind: ledger.KindService, Ref: record.Services[0].Ref})
		resource.UID = s.Google.Service(to).GetUid()
		if _, err := s.tables.Records.Put(ctx, record.Key.String(), record, ""); err != nil {
			return err
		}
		slots = append(slots, s.records)
	}
	_, err = ledger.New(s.tables, time.Now).UpdateRepository(ctx, repo.ID(), func(stored *ledger.Repository) bool {
		stored.Slots = slots
		return true
	})
	return err
}
