class Router:
    def db_for_write(self, model, **hints):
        return "ours" if model._meta.app_label in ("durable_sched", "testapp") else None

    def db_for_read(self, model, **hints):
        return "replica"
