import site_settings
from configurations import Configuration

names = [name for name in vars(site_settings) if name.isupper()]
# A configuration sets every default too, and Django refuses the older email settings beside MAILERS.
Base = type("Base", (Configuration,), {name: getattr(site_settings, name) for name in names if name != "MAILERS"})


class Shop(Base):
    GREETING = "hello"


class Outlet(Base):
    GREETING = "howdy"
