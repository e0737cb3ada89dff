"""Mutates JSON as a tree, since nearly every change to its bytes would stop at the decoder."""

import json
import random

import atheris

ODD = [None, True, 0, -1, 1.5, 1e308, 2**63, 10**400, "", "0", "\0", "\ud83d", "ctx_aaaaaaaaaaaa", [], {}, [[]], [{}]]


def mutate(data, most, seed):
    dice = random.Random(seed)
    try:
        root = [json.loads(data)]
        if dice.random() < 0.1:
            return atheris.Mutate(data, most)
        for _ in range(dice.choice((1, 1, 2, 4))):
            _change(root, dice)
        mutated = json.dumps(root[0]).encode()
    except (ValueError, RecursionError, IndexError):
        return atheris.Mutate(data, most)
    return mutated if len(mutated) <= most else data


def _places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from _places(value)


def _change(root, dice):
    places = list(_places(root))[1:]
    (node, key), (other, its_key) = dice.choice(places), dice.choice(places)
    value, borrowed, move = node[key], json.loads(json.dumps(other[its_key])), dice.randrange(7)
    if move == 0:
        del node[key]
    elif move == 1:
        node[key] = borrowed
    elif move == 2 and isinstance(node, list):
        node.insert(key, borrowed)
    elif move == 2:
        node[str(its_key)] = borrowed
    elif move in (3, 4, 5) and isinstance(value, str):
        node[key] = _text(value, dice)
    else:
        node[key] = json.loads(json.dumps(dice.choice(ODD)))


def _text(text, dice):
    if dice.random() < 0.2:  # repeats are what make a parser slow
        start = dice.randrange(len(text) + 1)
        return (
            text[:start] + text[start : start + dice.choice((1, 2, 5, 40))] * dice.choice((9, 300, 5000)) + text[start:]
        )
    raw = text.encode(errors="replace")
    return atheris.Mutate(raw, len(raw) + 200).decode(errors="replace")
