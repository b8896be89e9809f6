from kernelopt.agents.playbook.tiles.architectures import tilings_for


def test_every_variant_fits_the_card(sweep, kernels, card):
    found = sweep(card, "products", "few_rows", "decoding", "sequences", "rows")

    # The classifier's kernel is reached with the convolutions. The layer norm only serves to start early.
    elsewhere = {"matrix_vector_kernel", *["layer_norm_kernel"] * (not card.has_dependent_launch)}
    elsewhere |= {"persistent_product"} if card.arch != 90 else set()
    wanted = {name for name, folder in kernels.items() if folder != "conv"} - elsewhere
    missed = wanted - {launch.footprint.kernel for launch in found}
    assert "halves_product" in wanted
    assert not missed, "Add a model that launches these to benchmarks/card_models.py"

    products = [each.patch.config for each in found if "split" in (each.patch.config or {})]
    seen = {(each["split"], each.get("BM"), each.get("BN"), each.get("BK")) for each in products}
    known = tilings_for(card)
    listed = [*(each.tiling for each in known.products), *(tiling for _, tiling in known.short_products)]
    assert {tiling[:4] for tiling in listed} <= seen

    used = {feature for launch in found for feature in launch.footprint.features}
    assert {"tensor cores", "bfloat16"} <= used
    assert ("dependent launch" in used) == card.has_dependent_launch
    assert ("TMA" in used) == (card.arch in (90, 100))
