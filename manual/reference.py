"""The pages of docs/reference. They are committed, so that a git host shows them too."""

from manual.commands import commands_page
from manual.python import exports, is_settings, packages, python_page
from manual.settings import SettingsReference


def settings_reference() -> SettingsReference:
    public = (value for package in packages() for value in exports(package).values())
    return SettingsReference(dict.fromkeys(filter(is_settings, public)))


def reference_pages() -> dict[str, str]:
    """The text of each page, by its path in the repository."""
    settings = settings_reference()
    return {
        "docs/reference/commands.md": commands_page(),
        "docs/reference/settings.md": settings.page(),
        "docs/reference/python.md": python_page(settings),
    }
