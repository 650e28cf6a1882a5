"""What a reload would do to the rules, and whether it may."""

from mobius.compiler.deployment import Deployment
from mobius.errors import MobiusError
from mobius.rules import Rule, RuleSet
from mobius.rules.ruleset import BadRuleError


def _by_id(rules: RuleSet) -> dict[tuple[int, int], Rule]:
    return {(rule.gid, rule.sid): rule for rule in rules.rules}


def _bad(rules: RuleSet) -> list[BadRuleError]:
    return [error for error in rules.errors if isinstance(error, BadRuleError)]


def count_rules(rules: RuleSet) -> dict[str, int]:
    return {
        "loaded": len(rules.rules),
        "not_evaluated": len(rules.skipped),
        "bad": len(_bad(rules)),
    }


def count_changes(running: RuleSet, fresh: RuleSet) -> dict[str, int]:
    old, new = _by_id(running).keys(), _by_id(fresh).keys()
    return count_rules(fresh) | {"added": len(new - old), "removed": len(old - new)}


def refuse_accidents(running: Deployment, fresh: Deployment) -> None:
    """A file that is emptied or mistyped must not switch a rule off. To delete a rule does."""
    kept = _by_id(fresh.rules)
    gone = [rule for key, rule in _by_id(running.rules).items() if key not in kept]
    sids, files = {rule.sid for rule in gone}, {rule.location.file for rule in gone}
    was_bad = {error.text for error in _bad(running.rules)}
    for error in _bad(fresh.rules):
        # A line whose sid cannot be read may be any rule that its file has lost.
        may_have_run = error.sid is None and error.location and error.location.file in files
        if (error.sid in sids or may_have_run) and error.text not in was_bad:
            raise MobiusError(f"a rule that is running has turned bad: {error}")
    sources = fresh.definition.rules
    if gone and not kept and (sources.files or sources.suricata_config):
        raise MobiusError("the rule files now hold no rule that can be loaded")
