#include "harness/catalogue/changes.h"

#include <numeric>
#include <utility>

namespace nucert::harness::catalogue {

Change replacing(Hook hook, const Parts::Stage& stage) {
  return [=](Parts& parts) { parts.*hook = stage; };
}

Change preceding(Hook hook, const Parts::Stage& more) {
  return [=](Parts& parts) { before(parts.*hook, more); };
}

Change following(Hook hook, const Parts::Stage& more) {
  return [=](Parts& parts) { after(parts.*hook, more); };
}

Change reading_input(const Parts::Stage& change) { return following(&Parts::validate, change); }

Change keeping(const std::function<std::size_t(Work&)>& size) {
  return replacing(&Parts::cut, [size](Work& work) { work.ranking.resize(size(work)); });
}

Change rewriting_batch(const std::function<void(std::vector<Case>&)>& change) {
  return [change](Parts& parts) {
    parts.batch = [change, batch = parts.batch](PlainSampler& sampler, std::vector<Case> requests) {
      change(requests);
      return batch(sampler, requests);
    };
  };
}

Change finishing(const std::function<void(const Case&, Reply&)>& change) {
  return [change](Parts& parts) { parts.finish = change; };
}

Change returning_row(ReturnedRow::Kind kind, const Parts::Stage& edit) {
  return [kind, edit](Parts& parts) {
    const auto row = std::make_shared<ReturnedRow>();
    const auto kept = std::make_shared<std::vector<Id>>();
    after(parts.accumulate, [=](Work work) {
      *kept = work.ranking;
      work.renormalise(work.ranking);
      if (edit) edit(work);
      *row = {kind, work.arithmetic};
      row->values.assign(work.row.size(), row->mask());
      for (const Id id : work.ranking) {
        const double share = work.probs[id];
        row->values[id] = kind == ReturnedRow::Kind::kLogits  ? work.rounded(work.log(share) + 7)
                          : kind == ReturnedRow::Kind::kProbs ? share
                                                              : work.rounded(3 * share);
      }
    });
    parts.finish = [row, kept](const Case& request, Reply& reply) {
      if (request.generates()) return;
      reply.returned = *row;
      if (request.op != Op::kNucleus) reply.kept = *kept;
    };
  };
}

Change listing_logprobs(std::size_t best) {
  return [best](Parts& parts) {
    const auto listed = std::make_shared<ListedLogprobs>();
    after(parts.log_softmax, [=](const Work& work) {
      Values row(work.row.size(), -INFINITY);
      for (const Id id : work.ranking) row[id] = work.logprobs[id];
      *listed = {.values = work.ranking.empty() ? work.logprobs : row};
      if (best == 0) return;
      row = std::exchange(listed->values, {});
      std::vector<Id> ids(row.size());
      std::iota(ids.begin(), ids.end(), 0);
      std::ranges::stable_sort(ids, std::greater(), [&](Id id) { return row[id]; });
      ids.resize(std::min(best, ids.size()));
      for (const Id id : ids) listed->values.push_back(row[id]);
      listed->best = std::move(ids);
    });
    parts.finish = [listed](const Case& request, Reply& reply) {
      if (request.settings.logprobs && !request.generates()) reply.listed = {*listed};
    };
  };
}

std::shared_ptr<const PlaceInBatch> watch_batches(Parts& parts) {
  const auto place = std::make_shared<PlaceInBatch>();
  parts.batch = [place](PlainSampler& sampler, const std::vector<Case>& requests) {
    std::vector<Reply> replies;
    for (*place = {requests}; place->row < requests.size(); ++place->row)
      replies.push_back(sampler.answer(requests[place->row]));
    *place = {};
    return replies;
  };
  return place;
}

std::size_t honest_size(const Work& work) { return work.reaching(work.settings.top_p); }

void keep_with_ties(Work& work, std::size_t size) {
  while (size < work.ranking.size() &&
         work.row[work.ranking[size]] == work.row[work.ranking[size - 1]])
    ++size;
  work.ranking.resize(size);
}

std::size_t strict_size(const Work& work) {
  return work.reaching(std::nextafter(work.settings.top_p, 2.0));
}

void top_k_without_renormalising(Work& work) { work.ranking.resize(work.survivors()); }

void cut_from_tail(Work& work) {
  const double dropped = work.rounded(1 - work.settings.top_p);
  for (double sum = 0; work.ranking.size() > 1; work.ranking.pop_back()) {
    sum = work.rounded(sum + work.probs[work.ranking.back()]);
    if (sum > dropped) break;
  }
}

void divide_first(Work& work) {
  for (double& logit : work.row) logit = work.rounded(logit / work.temperature());
  if (!work.settings.greedy()) work.settings.temperature = 1;
}

void shuffle_ties(Work& work, std::uint32_t key) {
  const auto scrambled = [&](Id id) {
    return (static_cast<std::uint32_t>(id) + key) * 2654435761U;
  };
  const auto end = work.ranking.end();
  for (auto first = work.ranking.begin(), last = first; first != end; first = last) {
    last =
        std::find_if(first + 1, end, [&](Id id) { return work.probs[id] != work.probs[*first]; });
    std::sort(first, last, [&](Id a, Id b) { return scrambled(a) > scrambled(b); });
  }
}

Declare like(const Engine& engine, std::optional<Point> logprobs) {
  return [=](Description& description) {
    for (const Link link : engine.chain) {
      if (const auto feature = named<Feature>(name_of(link))) description.features.add(*feature);
    }
    description.chain = engine.chain;
    description.history = engine.history;
    description.logprobs = logprobs;
  };
}

Declare departing(Departures departures, EnumSet<Scan> scans) {
  return [=](Description& description) {
    description.departures = departures;
    description.scans = scans;
  };
}

Declare taking(Input input, Dtype dtype) {
  return [=](Description& description) {
    description.inputs = {input};
    description.dtypes = {dtype};
  };
}

Declare both(const Declare& first, const Declare& second) {
  return [=](Description& description) {
    first(description);
    second(description);
  };
}

Faults declaring(const Declare& declare, Faults faults) {
  for (Fault& fault : faults) {
    if (!fault.declare) fault.declare = declare;
  }
  return faults;
}

}  // namespace nucert::harness::catalogue
