class Router:
    def db_for_write(self, model, **hints):
        return "jobs" if model._meta.app_label == "durable_sched" else None

    def allow_migrate(self, db, app_label, **hints):
        return (db == "jobs") == (app_label == "durable_sched")
