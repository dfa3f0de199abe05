site_name: django-durable-sched
site_description: Schedules, a transactional outbox and parked notifications, in your Django site's own database.

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

validation:
  omitted_files: warn
  anchors: warn

nav:
  - index.md
  - tutorial.md
  - How to:
      - how-to/send-a-reminder.md
      - how-to/let-customers-set-a-schedule.md
      - how-to/do-something-once.md
      - how-to/write-a-workflow.md
      - how-to/run-events-in-order.md
      - how-to/limit-a-partners-api.md
      - how-to/debounce-a-re-index.md
      - how-to/notify-someone.md
      - how-to/send-webhooks.md
      - how-to/use-django-tasks.md
      - how-to/serve-many-tenants.md
      - how-to/read-your-writes.md
      - how-to/add-a-kind-of-schedule.md
      - how-to/test-schedules.md
  - Operate:
      - how-to/deploy.md
      - how-to/use-the-admin.md
      - how-to/use-the-rest-api.md
      - how-to/monitor.md
      - how-to/scrape-metrics.md
      - how-to/report-to-sentry.md
      - how-to/pause-work.md
      - how-to/retry-a-dead-event.md
      - how-to/recover-from-an-outage.md
      - how-to/move-from-celery.md
      - how-to/move-from-celery-beat.md
      - how-to/move-from-crontab.md
  - Reference:
      - reference/schedules.md
      - reference/cron.md
      - reference/jobs.md
      - reference/fields.md
      - reference/outbox.md
      - reference/tasks.md
      - reference/notifications.md
      - reference/tenants.md
      - reference/health.md
      - reference/alerts.md
      - reference/db.md
      - reference/consistency.md
      - reference/targets.md
      - reference/settings.md
      - reference/commands.md
      - reference/rest.md
  - Explanation:
      - explanation/architecture.md
      - explanation/guarantees.md
      - explanation/periods.md
      - performance.md
