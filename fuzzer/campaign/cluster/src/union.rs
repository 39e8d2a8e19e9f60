//! Joins what several clients or boxes know of the same code. The order in which they tell it does not matter.

use spanfuzz_observation::{Reach, SourceMap};

pub fn join_reach(reach: &mut Reach, more: &Reach) {
    for (known, more) in [(&mut reach.all, &more.all), (&mut reach.by_seeds, &more.by_seeds)] {
        more.iter().for_each(|(service, edges)| known.entry(service.clone()).or_default().extend(edges));
    }
}

pub fn join_sources(sources: &mut SourceMap, more: SourceMap) {
    for (service, files) in more.0 {
        let known = sources.0.entry(service).or_default();
        for (file, functions) in files {
            let known = known.entry(file).or_default();
            functions.into_iter().for_each(|(name, edges)| known.entry(name).or_default().extend(edges));
        }
    }
}
