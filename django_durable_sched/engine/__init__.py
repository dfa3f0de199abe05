"""What `runscheduler` runs. Nothing here is public. docs/explanation/architecture.md walks through it."""
