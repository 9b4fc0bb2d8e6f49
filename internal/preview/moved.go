package preview

import (
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component/image"
	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/preview/publish"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/preview/source"
	"github.com/previewbot/previewbot/internal/preview/sweep"
)

// These names have moved to the packages below this one.
type (
	Target        = ledger.Target
	Installation  = source.Installation
	SourceRequest = image.SourceRequest
	BuildContext  = image.BuildContext
	CheckRun      = publish.CheckRun
	Settings      = plan.Settings
	Repository    = sweep.Repository
	RecentComment = sweep.RecentComment
	Finding       = sweep.Finding
	Swept         = sweep.Swept
	Next          = schedule.Next
	Naming        = plan.Naming
	Owners        = plan.Owners
	Subject       = plan.Subject
)
