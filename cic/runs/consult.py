"""A read-only second opinion."""

from cic.contract.errors import Failure
from cic.contract.requests import ConsultRequest
from cic.contract.results import Answer
from cic.runs.prompts import consult_prompt
from cic.runs.work import Site, Stage, Work
from cic.scratch.start import FolderStart, freeze_folder


class Consult(Work[ConsultRequest]):
    tool = "codex_consult"
    disposable = ("git",)
    _start: FolderStart

    def __init__(self, request: ConsultRequest, site: Site) -> None:
        super().__init__(request, site)
        self._is_blank = False

    @property
    def title(self) -> str:
        return self.request.question

    async def prepare(self) -> None:
        request = self.request
        self.site.refuse_oversized(question=request.question, extra_context=request.extra_context)
        site = self.site
        self._start = await freeze_folder(site.cwd, site.folder.path / "git", site.settings)

    async def perform(self, stage: Stage) -> None:
        request = self.request
        self.launch = await stage.open_sandbox(self._start)
        prompt = consult_prompt(
            request.question, request.extra_context, after_edits=bool(self.site.follows)
        )
        await stage.run(self.launch, [prompt])

    async def conclude(self, stage: Stage) -> Answer:
        reading = await self.read(next(iter(stage.runs), None))
        self._is_blank = reading.form == "blank"
        return Answer(**self.answer_fields(reading))

    def objection(self) -> Failure | None:
        return Failure("invalid_json", "Codex's answer is empty.") if self._is_blank else None
