//! `make microbench`: the transcoder, the selectors and the mirror, each alone.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let mut criterion = criterion::Criterion::default().configure_from_args();
    watchcache::benchmarks::run(&mut criterion, include_bytes!("data/pod.json"));
    criterion.final_summary();
}
