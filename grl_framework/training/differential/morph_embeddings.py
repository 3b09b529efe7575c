"""Makes and embeds the morphs on which the identity model is fitted."""

from collections.abc import Callable, Sequence

import numpy as np

from grl_framework.errors import GrlError
from grl_framework.faces.cache import CachedFace
from grl_framework.plugin import Context, filters
from grl_framework.plugin.interfaces import Embedding, Pixels
from grl_framework.plugin.registry import Registries
from grl_framework.progress import Progress, map_with_progress
from grl_framework.recipe.schema import Recipe
from grl_framework.training.data.morph_sources import OnlineMorphSource, build_online_source, sample_source
from grl_framework.training.data.parents import ParentSampler, choose_item, get_subject_id
from grl_framework.training.data.preparation import is_precomputed
from grl_framework.training.differential.fitting import EmbeddingSet
from grl_framework.training.differential.subjects import SubjectEmbeddings


def build_online_sources(
    recipe: Recipe, parents: ParentSampler, registries: Registries, context: Context
) -> list[OnlineMorphSource]:
    """Return the sources of `[morphs]` that are not precomputed or, if none, those of `[self_morphs]`."""
    for configs in (recipe.morphs, recipe.self_morphs if recipe.uses_self_morphs else {}):
        sources = [
            build_online_source(
                name, config.weight, morpher, parents, recipe.pairs.alpha, is_self_morph=False
            )
            for name, config in configs.items()
            if not is_precomputed(config, morpher := config.build(registries, context))
        ]
        if sources:
            return sources
    raise GrlError("differential: needs a morpher that is not precomputed, such as [morphs.facemorpher]")


def build_embedding_set(
    recipe: Recipe,
    subjects: SubjectEmbeddings,
    sources: Sequence[OnlineMorphSource],
    embed: Callable[[Pixels], Embedding],
    progress: Progress,
) -> EmbeddingSet:
    """Return `subjects` with the embeddings of `differential.morphs` new morphs and of their parents.

    Half of the morphs have a parent from a mated pair, who is alternately the first and the second parent.
    """
    mated_photos = [subjects.photos[row] for row in np.unique(subjects.mated_pairs)]

    def sample_parents(index: int) -> tuple[CachedFace, CachedFace]:
        rng = np.random.default_rng([recipe.seed, index, 3])
        photo = choose_item(mated_photos if index % 2 else subjects.photos, rng)
        impostor = sources[0].parents.sample_impostor(photo, rng)
        return (impostor, photo) if index % 4 == 3 else (photo, impostor)

    def embed_morph(index: int) -> Embedding:
        rng = np.random.default_rng([recipe.seed, index, 4])
        source, faces = sample_source(sources, rng), [photo.load_face() for photo in parent_pairs[index]]
        frame = source.morpher.morph(faces[0], faces[1], rng.uniform(*source.alpha_range), rng)
        if rng.random() < 0.5:  # an attacker can remove blur, so the identity model must not depend on it
            sigma = len(frame) * rng.uniform(0.003, 0.008)
            frame = filters.apply_unsharp_mask(frame, sigma, rng.uniform(0.3, 1.2))
        return embed(frame)

    indices = range(recipe.differential.morphs)
    parent_pairs = [sample_parents(index) for index in indices]
    morphs = np.stack(map_with_progress(progress, "Morphing for pairs", embed_morph, indices))
    photos = list(dict.fromkeys([*subjects.photos, *(photo for pair in parent_pairs for photo in pair)]))
    extra_embeddings = [embed(photo.load_face().image) for photo in photos[len(subjects.photos) :]]
    rows = {photo: row for row, photo in enumerate(photos)}
    return EmbeddingSet(
        photos=np.vstack([subjects.embeddings, *extra_embeddings]),
        subject_indices=np.unique([get_subject_id(photo) for photo in photos], return_inverse=True)[1],
        mated_pairs=subjects.mated_pairs,
        morphs=morphs,
        parents=np.array([[rows[photo] for photo in pair] for pair in parent_pairs]),
    )
