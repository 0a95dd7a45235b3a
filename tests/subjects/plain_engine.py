"""An engine in pure Python, with every link and every feature of a scenario."""

import math
import random
from collections import Counter

DECLARED = {
    "style": "scenario",
    "arrays": "list",
    "logprobs": "raw",
    "links": [
        "logit_bias",
        "repetition_penalty",
        "presence_penalty",
        "frequency_penalty",
        "temperature",
        "top_k",
        "min_p",
    ],
    "features": [
        "masks",
        "greedy",
        "stop_token_ids",
        "min_tokens",
        "bad_words",
        "grammar",
        "drafts",
        "unseeded",
    ],
}


def edited(row, request, output):
    last = (output or request.prompt_tokens)[-1]
    if request.grammar:
        allowed = request.grammar[last % len(request.grammar)]
        row = [logit if token in allowed else -math.inf for token, logit in enumerate(row)]
    for *rest, token in request.bad_words:
        if len(rest) <= len(output) and output[len(output) - len(rest) :] == rest:
            row[token] = -math.inf
    if len(output) < request.min_tokens:
        for token in {request.eos_token_id, *request.stop_token_ids} - {None}:
            row[token] = -math.inf
    for token, bias in request.logit_bias.items():
        row[token] += bias
    if (penalty := request.repetition_penalty) != 1:
        for token in {*request.prompt_tokens, *output}:
            row[token] = row[token] / penalty if row[token] > 0 else row[token] * penalty
    if request.presence_penalty or request.frequency_penalty:
        for token, count in Counter(output).items():
            row[token] = row[token] - request.presence_penalty - request.frequency_penalty * count
    return row


def distribution(row, request, output):
    """The probability of each token that stays."""
    row = edited(row, request, output)
    top = max(row)
    if request.temperature == 0:
        return {row.index(top): 1.0}
    order = sorted(range(len(row)), key=row.__getitem__, reverse=True)[: request.top_k or None]
    weights = [math.exp((row[token] - top) / request.temperature) for token in order]
    kept, mass, goal = {}, 0, request.top_p * sum(weights)
    for token, weight in zip(order, weights, strict=True):
        if mass >= goal or weight < request.min_p:
            break
        kept[token] = weight
        mass += weight
    return {token: weight / mass for token, weight in kept.items()}


def draw(weights, generator):
    return generator.choices(list(weights), weights.values())[0]


def raw_logprob(row, token):
    top = max(row)
    return row[token] - top - math.log(sum(math.exp(logit - top) for logit in row))


def decode(model, request, output, generator):
    """The tokens of one step, which it adds to the output, and their log-probabilities."""
    start, logprobs = len(output), []
    for position in range(model.draft_tokens + 1):
        last = (output or request.prompt_tokens)[-1]
        row = model(last)
        target, guess = distribution(list(row), request, output), None
        if position < model.draft_tokens:
            draft = distribution(model.draft(last), request, output)
            guess = draw(draft, generator)
            if generator.random() * draft[guess] < target.get(guess, 0):
                target = {guess: 1}
            else:
                target = {
                    token: max(p - draft.get(token, 0), 1e-300) for token, p in target.items()
                }
        output.append(draw(target, generator))
        logprobs.append(raw_logprob(row, output[-1]))
        if output[-1] != guess or is_over(request, output):
            break
    return output[start:], logprobs


def is_over(request, output):
    stops = (request.eos_token_id, *request.stop_token_ids)
    return len(output) == request.max_new_tokens or output[-1] in stops


class Engine:
    def __init__(self, model):
        self.model, self.running = model, {}

    def add(self, request):
        seed = random.random() if request.seed is None else request.seed
        self.running[request.id] = request, [], random.Random(seed)

    def remove(self, id):
        self.running.pop(id, None)

    def preempt(self, id):
        self.running[id] = self.running.pop(id)

    def step(self):
        for request, output, generator in list(self.running.values()):
            tokens, logprobs = decode(self.model, request, output, generator)
            if is_over(request, output):
                self.remove(request.id)
            yield request.id, tokens, is_over(request, output), logprobs


def generate(model, request):
    output, logprobs = [], []
    generator = random.Random(random.random() if request.seed is None else request.seed)
    while not output or not is_over(request, output):
        logprobs += decode(model, request, output, generator)[1]
    return output, logprobs
