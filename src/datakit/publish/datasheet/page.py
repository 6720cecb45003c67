"""A Markdown page under construction, with its plots."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from datakit.publish.datasheet.answers import Answers
from datakit.runtime import markdown_table, markdown_text


class Page:
    """Everything given to it is plain text and is escaped, except a person's answers.

    `plots` maps each plot's path, from the page's folder, to its SVG.
    """

    def __init__(self, answers: Answers, *, plot_folder: str) -> None:
        self._answers = answers
        self._plot_folder = plot_folder
        self._blocks: list[str] = []
        self.plots: dict[str, str] = {}

    @property
    def markdown(self) -> str:
        return "\n\n".join(self._blocks) + "\n"

    def heading(self, level: int, text: str) -> None:
        self._blocks.append(f"{'#' * level} {markdown_text(text)}")

    def say(self, *sentences: str) -> None:
        self._blocks.append(markdown_text(" ".join(filter(None, sentences))))

    def bullets(self, title: str, items: Iterable[str]) -> None:
        if lines := [f"- {markdown_text(item)}" for item in items]:
            self._blocks += [f"**{title}**", "\n".join(lines)]

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], *, folded: str = ""
    ) -> None:
        """`folded` is the title, from datakit's own words, under which a long table is hidden."""
        table = markdown_table(header, rows)
        if folded:
            table = f"<details><summary>{folded}</summary>\n\n{table}\n\n</details>"
        self._blocks.append(table)

    def code(self, language: str, text: str) -> None:
        self._blocks.append(f"```{language}\n{text}\n```")

    def plot(self, name: str, title: str, svg: str) -> None:
        path = self._plot_folder + "/" + re.sub(r"[^\w.-]", "-", name) + ".svg"
        self.plots[path] = svg
        self._blocks.append(f"![{markdown_text(title)}]({quote(path)})")

    def ask(self, *names: str) -> None:
        for name in names:
            answer = getattr(self._answers, name) or "*Unanswered.*"
            # On its own line when it is a block, such as a list or BibTeX.
            gap = "\n\n" if "\n" in answer else " "
            if answer.startswith("@") and name == "citation":
                answer, gap = f"```bibtex\n{answer}\n```", "\n\n"
            self._blocks.append(f"**{Answers.question(name)}**{gap}{answer}")
