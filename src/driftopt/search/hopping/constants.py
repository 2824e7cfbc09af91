"""The constants of `Hopping`. Lengths are in widths of the search region, along each axis.

None depends on the problem. Where a comment gives no derivation, the value was chosen on the
problems of `benchmarks/tuned.py`.
"""

# Quenches. They are most of the cost, so each ends as soon as its outcome is clear.

#: A quench gives up when it is this many times its own forecast above where it would matter.
#: The forecast is far too low on the flat stretches of clusters and fits.
PATIENCE = 500.0
#: A quench ends within this share of the spacing of the lowest minima, enough to rank them.
TOLERANCE = 1e-4
#: That spacing is the gap in value from the lowest minimum to the one this many places above.
SPACING_RANK = 3
#: Two ends of quenches are one minimum if their values are within this many tolerances.
SAME_VALUE = 30.0

# Which minimum to hop from. The one of rank r gets its n-th try at time (n + LEAD) r^POWER.

#: Above 1 the lowest minimum keeps a fixed share of the tries, however many others there are.
POWER = 1.5
#: The lowest minimum gets a few tries before any other, so a walk down a funnel is greedy.
LEAD = 3.0
#: Minima below this rank would hardly ever get a try.
ELITE = 30

# When to give up on a walk.

#: Hops without a record: so many, and more for each dimension, as minima have more neighbours.
STALE_HOPS, STALE_HOPS_PER_DIMENSION = 40, 0.5
#: Each walk waits this much longer than the last, so that no funnel is too deep for all of them.
STALE_GROWTH = 1.25
#: Hops that all fall back into the only minimum known. By then every move has had a turn.
LONE_HOPS = 8
#: The same for later walks, which take up the moves where the last one left off.
CONFIRMING_HOPS = 2

# Heat: how far a kick carries each coordinate.

#: Where it starts. It is tuned within a few hops, so this matters little.
FIRST_HEAT = 0.04
#: The share of hops that should fall back. With none, the heat is enough to forget the start.
RETURNS = 0.25
#: The step of its logarithm starts at 1, and shrinks by this factor whenever it changes sign,
GAIN_DECAY = 0.7
#: but only so far, because the right heat changes as the walk descends.
LEAST_GAIN = 0.25
#: The spread of the logarithm of a hop's length around the heat.
JITTER = 0.2

# Squeezes.

#: The spring as a share of the greatest curvature: it bends soft directions and not stiff ones.
SPRING = 0.06
#: The spread of its logarithm.
SPRING_JITTER = 0.7
#: A squeezed quench only has to choose a basin, so it ends this many times sooner,
SQUEEZE_SLACK = 30.0
#: and takes at most this many steps.
SQUEEZE_STEPS = 300
#: The longest first step once the spring lets go.
RELEASE = 0.02

# Scans.

#: The values that a scan tries along its axis. They cost about as much as a short quench.
SCAN_POINTS = 12

# Fits. These were chosen on the problems of `benchmarks/fits`, but for those held out.

#: Hops without a record before a walk gives up: so many, and more for each parameter.
STALE_FIT_HOPS, STALE_PER_PARAMETER = 6, 1.0
#: A slide's heat, over a kick's. At 1 it would raise the sum of squares by itself along each axis.
SLIDE_HEAT = 25.0
#: Along a valley that the data do not see, it spreads this far.
LONGEST_SLIDE = 0.3
#: A move may look at so many points, and more where gradients are dear: a third of a quench.
LOOKS, LOOKS_PER_GRADIENT = 4, 4
#: The fewest and the most values that a relocation tries along one axis.
RELOCATIONS = 8, 48
#: It looks no further once a point promises this share of the sum of squares.
GOOD_PROMISE = 0.1
#: Each try of an axis, from one minimum, lowers the logarithm of its odds by this.
RETRY_DELAY = 5.0
#: A change counts as novel by at least this share, so that a near miss of home promises little.
LEAST_NOVELTY = 0.3
#: The worth of a match that needs the opposite sign, which a phase gives but a bound may forbid.
WRONG_SIGN = 0.25

# The trend.

#: It is fitted through this many of the latest minima for each dimension,
TREND_PER_DIMENSION = 1.5
#: but at least and at most this many. The fit's cost is cubic in their number.
TREND_LEAST, TREND_MOST = 12, 200
#: The unit of distance in the fit is this quantile of the distances to those minima.
TREND_QUANTILE = 1 / 3
#: Their weights fall with this power of one plus the squared distance.
TREND_FALLOFF = 3
#: The least and the greatest cap on a step, in that unit. Success doubles the cap.
TREND_REACH = 0.1, 4.0

# The shares of the moves.

#: What a hop gains: a record, a minimum below its start, or one that will get a try itself.
RECORD_GAIN, DOWNHILL_GAIN, UPHILL_GAIN = 1.0, 0.4, 0.1
#: Each move is credited with this much, so that a little bad luck does not starve it.
PRIOR_GAIN = 0.5
#: A move's share is its gain per evaluation, relative to the average, to this power.
SHARPNESS = 2.5
#: What is left of a gain after one more hop. The best move changes as a search goes on.
MEMORY = 0.997

# Sweeps, with which later walks begin.

#: After this many runs. The evidence rule needs more, so every success has had a sweep.
SWEEP_AFTER = 3
#: Without a target they begin at once, if each chain has this many evaluations left.
SWEEP_BUDGET = 10_000
#: In more dimensions, no point is much nearer to one than another is.
SWEEP_DIMENSIONS = 20
#: As many as an easy function can afford, and up to four times that if gradients are dear.
SWEEP_POINTS, SWEEP_WIDENING = 400, 4
#: So many points, the furthest from any better one, are tested for a basin of their own,
SWEEP_SUSPECTS = 16
#: and at most so many are descended from.
SWEEP_DESCENTS = 6

# Stopping on evidence.

#: The minima that are polished first, because the summary shows them.
SHOWN = 4
#: While every value is the same, so many count as one gradient: a small region may be hidden.
FLAT_COST = 20

# Clouds, for when gradients are dear or misleading.

#: Learning a shape costs about d^2 evaluations, and so is not tried above this dimension.
CLOUD_DIMENSIONS = 100
#: The first spread. It covers most of the region.
CLOUD_SPREAD = 0.25
#: A cloud around a good start shrinks by this factor until a quarter of it is as good.
CLOUD_SHRINK = 3
#: The first size, over the usual one of CMA-ES. Walks already solve what a small cloud can.
FIRST_CLOUD = 3
#: Each cloud is twice the size of the last, while the budget has room for this many generations,
CLOUD_GENERATIONS = 200
#: and up to this size.
LARGEST_CLOUD = 2**11
#: A cloud gives up when it is this many times its own spread of values above the best point.
CLOUD_PATIENCE = 30
#: Walks have this many evaluations per dimension to themselves. Most searches end within them.
CLOUD_DELAY = 200
#: Then clouds get so many evaluations for each of the walks': few where gradients are to be
#: trusted, as many where they are not, and most while a cloud holds the record.
SMOOTH_SHARE, ROUGH_SHARE, LEADING_SHARE = 0.2, 1.0, 3.0
