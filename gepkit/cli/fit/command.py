"""The steps of a fit. All validation precedes the search."""

from argparse import Namespace
from contextlib import ExitStack

from gepkit.cli.fit.json_output import format_json
from gepkit.cli.fit.parameters import build_parameters, build_roles, find_units, resolve_loss
from gepkit.cli.fit.resume import load_saved_model, restore_options, restore_split
from gepkit.cli.fit.splitting import choose_split, describe_split, record_split
from gepkit.cli.fit.text_output import format_text, print_cautions
from gepkit.cli.inputs import open_table
from gepkit.cli.outputs import check_output_paths, print_note
from gepkit.data.readers.selection import select_columns
from gepkit.utils.validation import prefix_errors


def run_fit(options: Namespace) -> None:
    """Read a table, search, and print the front and the chosen formula."""
    outputs = {"--output": (options.output, "model"), "--front": (options.front, "front")}
    outputs["--animate"] = options.animate, "animation"
    check_output_paths(outputs, {"the table": options.file})
    saved_model = None
    if options.resume:
        restore_options(options, saved_model := load_saved_model(options.output))
    table = open_table(options)
    data = select_columns(table, build_roles(options, table.names), resolve_loss(options))
    parameters = build_parameters(options, data, table.names)
    units = find_units(options, data, table.names)
    if options.resume:
        with prefix_errors(f"Cannot resume from {options.output} (to start over, omit --resume)"):
            split = restore_split(saved_model, data)
    else:
        split = choose_split(table, data, options.hold_out, options.hold_out_percent / 100)

    # Matplotlib, scikit-learn and Numba are imported late, so that bad input fails quickly.
    animation = None
    if options.animate:
        from gepkit.cli.fit.animation import SearchAnimation

        animation = SearchAnimation(options.animate, data)
    from gepkit.cli.fit.search import build_estimator, fit_estimator, write_front
    from gepkit.estimators.holdout import evaluate_holdout

    estimator = build_estimator(options, parameters, data, records := record_split(split, data))
    if options.resume:
        estimator.warm_start, estimator.model_ = True, saved_model
    print_note(describe_split(records[0], split.reason, data))
    model = fit_estimator(estimator, options, data, units, animation)
    evaluate_holdout(estimator, data.inputs, data.targets, split, data.weights)
    print_cautions(model, data.inputs.index)
    # The callbacks run in reverse order, and each runs even if another fails.
    with ExitStack() as results:
        if animation:
            results.callback(animation.save, model)
        results.callback(print, format_json(model, data) if options.json else format_text(model))
        if options.front:
            results.callback(write_front, options.front, model)
        if options.output:
            results.callback(model.save, options.output)
