//! Merges what several clients or nodes know about the same code. The order of the merges does not matter.

use spanfuzz_observation::{ReachedEdges, SourceMap};

pub fn merge_reach(reach: &mut ReachedEdges, more: &ReachedEdges) {
    for (known, more) in [(&mut reach.all, &more.all), (&mut reach.by_seeds, &more.by_seeds)] {
        for (service, edges) in more {
            known.entry(service.clone()).or_default().extend(edges);
        }
    }
}

pub fn merge_sources(sources: &mut SourceMap, more: SourceMap) {
    for (service, files) in more.0 {
        let known = sources.0.entry(service).or_default();
        for (file, functions) in files {
            let known = known.entry(file).or_default();
            for (name, edges) in functions {
                known.entry(name).or_default().extend(edges);
            }
        }
    }
}
