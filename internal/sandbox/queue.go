package sandbox

import (
	"context"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// The names of a bot that scales to zero.
const (
	Queue        = "projects/" + Project + "/locations/" + Region + "/queues/previewbot"
	QueueAccount = "bot-queue@" + Project + ".iam.gserviceaccount.com"
	// BotURL is never dialled: ConnectQueue says which process is behind it.
	BotURL = "https://previewbot.test"
)

// QueueEnv returns the settings that put a bot in queue mode.
func QueueEnv() []string {
	return []string{"BOT_QUEUE=" + Queue, "BOT_URL=" + BotURL, "BOT_QUEUE_SERVICE_ACCOUNT=" + QueueAccount}
}

// ConnectQueue sends the world's tasks to a bot, and has it sweep now and at
// every interval until ctx ends.
func (w *World) ConnectQueue(ctx context.Context, bot *Bot, interval time.Duration) {
	w.Google.RouteTasks(bot.URL)
	w.Google.Schedule(ctx, BotURL+"/tasks/sweep", fakegoogle.ClaimsOf(QueueAccount, BotURL), interval)
}
