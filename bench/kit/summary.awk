# Makes the kit's tables. Lines are "MODEL SIDE KL", or llama-bench's JSON with a name and a side.
# Each side has flash attention on or off as suits it best, and its figure is the median round's.

function field(name,    text) {
    match($0, "\"" name "\": *\"?[^,\"]*")
    text = substr($0, RSTART, RLENGTH)
    sub(/^[^:]*: *"?/, "", text)
    return text
}

function median(key,    n, i, j, below) {
    n = rounds[key]
    for (i = 1; i <= n; i++) {
        below = 0
        for (j = 1; j <= n; j++)
            below += speeds[key, j] < speeds[key, i] || (speeds[key, j] == speeds[key, i] && j < i)
        if (below == int(n / 2))
            return speeds[key, i]
    }
    return 0
}

function best(row, side,    on, off) {
    on = median(row SUBSEP side SUBSEP "true")
    off = median(row SUBSEP side SUBSEP "false")
    return on > off ? on : off
}

/^[{]/ {
    row = field("name") (field("n_gen") + 0 ? ", tg" field("n_gen") : ", pp" field("n_prompt"))
    if (!(row in is_listed))
        rows[is_listed[row] = ++n_rows] = row
    key = row SUBSEP field("side") SUBSEP field("flash_attn")
    speeds[key, ++rounds[key]] = field("avg_ts") + 0
    next
}

{
    if (!($1 in is_compared))
        models[is_compared[$1] = ++n_models] = $1
    divergence[$1, $2] = $3
}

END {
    if (n_rows)
        print "| Tokens a second | Upstream | Outrigger | Ratio |\n|---|---|---|---|"
    for (n = 1; n <= n_rows; n++) {
        theirs = best(rows[n], "upstream")
        ours = best(rows[n], "outrigger")
        printf "| %s | %.5g | %.5g | %.2f |\n", rows[n], theirs, ours, theirs ? ours / theirs : 0
    }
    if (n_models)
        print "\n| KL divergence from the CPU | Upstream | Outrigger |\n|---|---|---|"
    for (n = 1; n <= n_models; n++)
        print "| " models[n] " | " divergence[models[n], "upstream"] " | " \
            divergence[models[n], "outrigger"] " |"
}
