package access

// What builds and hooks add to the scopes and features.
const (
	// BuildAccount is an account that builds run as. SourceBucket and
	// BuildRepository are its storage.
	BuildAccount    Scope = "build-account"
	SourceBucket    Scope = "source-bucket"
	BuildRepository Scope = "build-repository"

	// Builds is `build`.
	Builds Feature = "builds"
	// Hooks is `hooks`.
	Hooks Feature = "hooks"
)

func builds() []Need {
	const (
		api, build         = "cloudbuild.googleapis.com", "cloudbuild.ProjectsLocationsBuilds"
		storage, object    = "storage.googleapis.com", "storage.Objects"
		registry, packages = "artifactregistry.googleapis.com", "artifactregistry.ProjectsLocationsRepositoriesPackages"

		editor  = "roles/cloudbuild.builds.editor"
		user    = "roles/storage.objectUser"
		manager = "roles/artifactregistry.repoAdmin"
	)
	return []Need{
		{api, build + "CreateCall.Do", "cloudbuild.builds.create", PreviewsProject, Builds, editor},
		{api, build + "CreateCall.Do", "iam.serviceAccounts.actAs", BuildAccount, Builds, accountUser},
		{api, build + "CreateCall.Do", "storage.objects.get", SourceBucket, Builds, user},
		{api, build + "GetCall.Do", "cloudbuild.builds.get", PreviewsProject, Builds, editor},
		{api, build + "ListCall.Do", "cloudbuild.builds.list", PreviewsProject, Builds, editor},
		{api, build + "CancelCall.Do", "cloudbuild.builds.update", PreviewsProject, Builds, editor},
		{storage, object + "InsertCall.Do", "storage.objects.create", SourceBucket, Builds, user},
		// Replacing an object deletes the old one.
		{storage, object + "InsertCall.Do", "storage.objects.delete", SourceBucket, Builds, user},
		{storage, object + "ListCall.Do", "storage.objects.list", SourceBucket, Builds, user},
		{storage, object + "DeleteCall.Do", "storage.objects.delete", SourceBucket, Builds, user},
		{storage, "storage.BucketsGetCall.Do", "storage.buckets.get", SourceBucket, Operator, "roles/storage.admin"},
		{storage, "storage.BucketsTestIamPermissionsCall.Do", "", SourceBucket, Operator, ""},
		{registry, packages + "ListCall.Do", "artifactregistry.packages.list", BuildRepository, Builds, manager},
		{registry, packages + "DeleteCall.Do", "artifactregistry.packages.delete", BuildRepository, Builds, manager},
		{"run.googleapis.com", "run.ServicesClient.CreateService", downloadImages, BuildRepository, Builds, manager},
		{"run.googleapis.com", "run.ServicesClient.UpdateService", downloadImages, BuildRepository, Builds, manager},
	}
}

func hooks() []Need {
	const api, jobs, admin = "run.googleapis.com", "run.JobsClient.", "roles/run.admin"
	needs := []Need{
		{api, jobs + "GetJob", "run.jobs.get", PreviewsProject, Hooks, admin},
		{api, jobs + "ListJobs", "run.jobs.list", PreviewsProject, Hooks, admin},
		{api, jobs + "CreateJob", "run.jobs.create", PreviewsProject, Hooks, admin},
		{api, jobs + "UpdateJob", "run.jobs.update", PreviewsProject, Hooks, admin},
		{api, jobs + "DeleteJob", "run.jobs.delete", PreviewsProject, Hooks, admin},
		{api, "run.ExecutionsClient.ListExecutions", "run.executions.list", PreviewsProject, Hooks, admin},
	}
	for _, write := range []string{jobs + "CreateJob", jobs + "UpdateJob"} {
		needs = append(needs, []Need{
			// Each write starts an execution.
			{api, write, "run.jobs.run", PreviewsProject, Hooks, admin},
			{api, write, "iam.serviceAccounts.actAs", RuntimeAccount, Hooks, accountUser},
		}...)
	}
	return needs
}
