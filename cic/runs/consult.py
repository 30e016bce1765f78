"""A read-only second opinion."""

from cic.contract.errors import Failure
from cic.contract.requests import ConsultRequest
from cic.contract.results import Answer
from cic.jobs.context import JobContext
from cic.jobs.env import refuse_oversized
from cic.jobs.thread import CONTINUE
from cic.runs.kind import RunKind
from cic.runs.prompts import answer_schema, consult_prompt
from cic.scratch.start import FolderStart, freeze_folder
from cic.store.folder import SHADOW


class Consult(RunKind[ConsultRequest]):
    tool = "codex_consult"
    disposable = (SHADOW,)
    _start: FolderStart

    @property
    def title(self) -> str | None:
        return self.request.question

    async def prepare(self) -> None:
        request, env = self.request, self.env
        refuse_oversized(
            env.settings, question=request.question, extra_context=request.extra_context
        )
        self._start = await freeze_folder(env.cwd, env.folder.shadow, env.settings)

    async def perform(self, job: JobContext) -> None:
        request, after_edits = self.request, bool(self.env.edits_from)
        question = request.question or CONTINUE
        copy = await job.open_sandbox(self._start)
        thread = job.new_thread(copy, answer_schema(with_verdict=False))
        prompt = consult_prompt(question, request.extra_context, after_edits=after_edits)
        await job.run_turn(thread, prompt)
        await job.answer_corrections()

    async def conclude(self, job: JobContext) -> Answer:
        answer = await self.parse(job, next(iter(job.threads), None))
        if answer.form == "blank":
            self.answer_error = Failure("invalid_json", "Codex's answer is empty.")
        return Answer(**self.answer_fields(job, answer))
