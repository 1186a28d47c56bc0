"""Every stage in order. Each skips what is already done, so running again resumes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from uniattack_data import methods as registry
from uniattack_data.core.devices import resolve_device
from uniattack_data.core.errors import BuildError
from uniattack_data.core.options import takes
from uniattack_data.runners.local import release_workers
from uniattack_data.stages.audit.command import audit
from uniattack_data.stages.audit.results import Audit
from uniattack_data.stages.detect.train import Trained, train_detector
from uniattack_data.stages.forge.available import describe_methods
from uniattack_data.stages.forge.command import Forged, forge
from uniattack_data.stages.forge.generators import check_loads
from uniattack_data.stages.ingest.command import Ingested, ingest
from uniattack_data.stages.pipeline.options import RunOptions
from uniattack_data.stages.pipeline.recipe import Recipe, read_recipe
from uniattack_data.stages.protocols.command import Protocols, protocols
from uniattack_data.stages.report.command import report as write_report
from uniattack_data.stages.report.contact_sheet import contact_sheet
from uniattack_data.store.dataset import Dataset

StageResult = Ingested | Forged | Protocols | Audit


@dataclass(frozen=True)
class Run:
    ingested: Ingested
    forged: Forged
    protocols: Protocols
    audit: Audit | None  # None if no protocol was written
    trained: list[Trained]
    contact_sheet: Path
    report: Path
    skipped: dict[str, str]  # what each method that did not run lacks

    @property
    def failed(self) -> bool:
        return bool(self.ingested.failed or self.forged.failed or not (self.audit and self.audit.passed))


@takes(RunOptions)
def run(asked: RunOptions, *, report: Callable[[StageResult], None] = lambda result: None) -> Run:
    """Build from a folder or a recipe. Arguments override the recipe, and `report` hears of each stage."""
    source, workers, ray, device = asked.source, asked.workers, asked.ray, asked.device
    recipe = source if isinstance(source, Recipe) else _recipe_for(Path(source))
    changes = {
        "dataset": asked.dataset or recipe.dataset,
        "manifests": asked.manifests or recipe.manifests,
        "ingest": recipe.ingest.model_copy(update={"faces": asked.faces or recipe.ingest.faces}),
        "forge": recipe.forge.model_copy(
            update={
                "victims": asked.victims or recipe.forge.victims,
                "weights": asked.weights or recipe.forge.weights,
            }
        ),
    }
    recipe = recipe.model_copy(update=changes)
    resolve_device(device)
    recipe.check(asked.allow_command)
    report(
        ingested := ingest(
            recipe.source, recipe.dataset, workers=workers, ray=ray, **recipe.ingest.model_dump()
        )
    )
    methods, skipped = _runnable(recipe) if recipe.forge.methods is None else (recipe.forge.methods, {})
    options = recipe.forge_options()
    options["settings"] = {
        name: values for name, values in options["settings"].items() if name not in skipped
    }
    report(
        forged := forge(
            methods, recipe.dataset, workers=workers, device=device, ray=ray, replace=asked.replace, **options
        )
    )
    report(
        written := protocols(
            recipe.dataset,
            recipe.manifests,
            workers=workers,
            replace=asked.replace,
            **recipe.protocols_options(),
        )
    )
    audited = None
    if written.counts:
        report(
            audited := audit(
                recipe.manifests, recipe.dataset, json_file=recipe.manifests / "audit.json", workers=workers
            )
        )
    release_workers()
    sheet = contact_sheet(recipe.dataset, caption=asked.caption)
    training = recipe.train.model_dump(exclude={"protocols"})
    trained = [
        train_detector(
            name,
            recipe.manifests,
            runs=recipe.runs,
            replace=asked.replace,
            device=device,
            **training,
        )
        for name in (written.counts if recipe.train.protocols is None else recipe.train.protocols)
    ]
    page = write_report(
        recipe.dataset,
        manifests=recipe.manifests,
        runs=recipe.runs if trained else None,
        audited=audited,
        caption=asked.caption,
    )
    return Run(ingested, forged, written, audited, trained, sheet, page.path, skipped)


def _runnable(recipe: Recipe) -> tuple[list[str], dict[str, str]]:
    """The methods that can run on this dataset, and what each of the others lacks."""
    infos = describe_methods(
        [*registry.default_names(), "vae"],  # it teaches a detector most about real deepfakes
        Dataset(recipe.dataset).settings().faces,
        bool(recipe.forge.victims),
        weights=recipe.forge.weights,
    )
    skipped = {info.name: f"needs {info.lacks}" for info in infos if info.lacks}
    for method in registry.configure((info.name for info in infos), recipe.forge.settings):
        try:
            if method.name not in skipped:
                check_loads(method, recipe.forge.weights, download=False)
        except BuildError as error:
            skipped[method.name] = str(error).removesuffix(".")
    return [info.name for info in infos if info.name not in skipped], skipped


def _recipe_for(path: Path) -> Recipe:
    if path.is_dir():
        return Recipe(source=path)
    if path.is_file() and path.suffix.lower() in (".yaml", ".yml"):
        return read_recipe(path)
    raise BuildError(f"{path} is neither a folder nor a YAML recipe.")
