"""Reading pages as a browser would, for tests that need no real one."""

from html.parser import HTMLParser

from django.db import connection

from django_durable_sched.models import Job, OutboxEvent

ROOT = "/admin/durable_sched/"
DASHBOARD, JOBS, EVENTS, NOTIFICATIONS = (
    f"{ROOT}{name}/" for name in ("dashboard", "job", "outboxevent", "parkednotification")
)


def dialog(**parts):
    """What the job form sends for these parts of its "repeat" dialog."""
    return {"kind": "calendar"} | {f"schedule-{name}": value for name, value in parts.items()}


def cron(expression, **parts):
    return dialog(repeat="cron", cron=expression, **parts)


class Page(HTMLParser):
    """A response's visible `text`, its `tags` with their attributes, and the `fields` that its forms would send."""

    def __init__(self, response):
        super().__init__()
        assert response.status_code == 200, response
        self.tags, self.fields, self.errors = [], {}, {}
        self._words, self._into, self._select = [], None, None
        self.feed(response.content.decode())
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tags.append((tag, given))
        if tag == "input" and "name" in given and given.get("type") != "submit":
            if given.get("type") not in ("checkbox", "radio"):
                self.fields[given["name"]] = given.get("value", "")
            elif "checked" in given:
                self.fields[given["name"]] = given.get("value", "on")
        elif tag == "select":
            self._select = given.get("name", "")
        elif tag == "option" and "selected" in given:
            self.fields[self._select] = given["value"]
        elif tag == "textarea":
            self._into = (self.fields, given["name"])
        elif given.get("class") in ("ds-errors", "errorlist") and "id" in given:
            self._into = (self.errors, given["id"].removeprefix("id_").removesuffix("_error"))

    def handle_endtag(self, tag):
        self._into = None

    def handle_data(self, data):
        self._words.append(data)
        if self._into:
            self._into[0][self._into[1]] = data.replace("\n", "\r\n")

    def __contains__(self, words):
        return words in self.text

    def __repr__(self):
        return f"<Page {self.text}>"

    def link(self, rel):
        return next((given["href"] for _, given in self.tags if given.get("rel") == rel), None)


def listed(client, url, **query):
    return list(client.get(url, query or None).context["cl"].result_list)


def act(client, url, action, rows, **more):
    """Tick rows of a list and run an action."""
    data = {"action": action, "index": 0, "_selected_action": [row.pk for row in rows], **more}
    return Page(client.post(url, data, follow=True))


def act_on_all(client, url, action):
    return act(client, url, action, listed(client, url), select_across="1")


def corrupt_payload(row, text):
    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE {row._meta.db_table} SET payload = %s WHERE id = %s", [text, row.pk])


def corrupt_schedule(job, data):
    Job.objects.filter(pk=job.pk).update(schedule_data=data)


def audit():
    return list(OutboxEvent.objects.filter(topic__startswith="sched.job.").order_by("id"))
