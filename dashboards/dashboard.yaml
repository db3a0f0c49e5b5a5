# The dashboard: sections hold rows, and rows hold charts whose widths add up to 12. A row that is
# text is a note, in Markdown. A chart's `dataset` is a file in datasets/, and `empty` says why it
# may have nothing to show. Its other keys are Superset's own chart settings, laid over those of
# its `kind`, with these short forms:
#   a metric as {label: SQL}, and `where`;
#   `by_segment`, for a series to each segment, in the segment's own colour;
#   for a table, `order_by`, `formats` and `headings`.

# The filters after Model: the column that each acts on, and the datasets that it narrows.
filters:
  Group:
    column: group_value
    choices: group_choices
    required: true  # groups can't share a picture
    narrows:
      [segments, totals, members, traits, profiles, keywords, projection, shares, movement, moves, profile_drift, methods]
  Segment:
    column: segment
    choices: segments
    narrows: [members, traits, keywords, projection, shares, movement, moves]
  Moved from:
    column: moved_from
    choices: movement
    narrows: [movement, moves]

kinds:
  number:
    viz_type: big_number_total
    height: 16
    y_axis_format: ",d"
    header_font_size: 0.5
  table: &table
    viz_type: table
    query_mode: raw
    allow_render_html: false  # names and categories are users' text
    show_cell_bars: false
    table_timestamp_format: "%Y-%m-%d %H:%M"
  sentence:
    <<: *table
    width: 12
    height: 18
  list:  # it comes a page at a time, and downloads whole
    <<: *table
    server_pagination: true
    server_page_length: 10
    include_search: true
    row_limit: 100000000
    height: 62
  axes: &axes
    show_legend: false
    legendType: scroll
    legendOrientation: top
    rich_tooltip: true
    truncateXAxis: false
    x_axis_title_margin: 0
    y_axis_title_margin: 0
  bars: &bars
    <<: *axes
    viz_type: echarts_timeseries_bar
    orientation: horizontal  # leaves room for long names
  segment_bars:  # they are also the key to the colours of the chart beside them
    <<: *bars
    dataset: segments
    x_axis: numbered
    by_segment: true
    where: size_rank <= 12
    stack: Stack
    x_axis_sort: sum
    show_value: true
    only_total: true
    rich_tooltip: false
  lines:
    <<: *axes
    viz_type: echarts_timeseries_line
    x_axis: as_of
    time_grain_sqla: null
    x_axis_time_format: "%-d %b"
    tooltipTimeFormat: "%Y-%m-%d %H:%M:%S"
    markerEnabled: true
    markerSize: 7
  scatter:
    <<: *axes
    viz_type: echarts_timeseries_scatter
    markerSize: 5
    rich_tooltip: false
  heat_map:
    viz_type: heatmap_v2
    x_axis: feature
    groupby: segment
    sort_x_axis: alpha_asc
    sort_y_axis: alpha_desc
    linear_color_scheme: red_yellow_blue
    normalize_across: heatmap
    legend_type: continuous
    show_legend: true
    show_values: true
    show_percentage: false
    y_axis_format: "+.2f"
    xAxisLabelRotation: 20
    xscale_interval: 1
    yscale_interval: 1
    left_margin: 25
    bottom_margin: 10

sections:
  Segments:
    - - {title: Rows, kind: number, width: 3, dataset: models, metric: {Rows: max(n_rows)}}
      - {title: Segments, kind: number, width: 3, dataset: models, metric: {Segments: max(k)}}
      - {title: Sizes as of, kind: number, width: 3, dataset: models, metric: {Date: max(as_of)}, time_format: "%-d %b %Y"}
      - {title: Published version, kind: number, width: 3, dataset: models, metric: {Version: max(version)}}
    - - title: Rows per segment today
        kind: segment_bars
        width: 5
        metrics: {Rows: sum("rows")}
        y_axis_format: ",d"
      - title: A sample of the fitted rows, in two dimensions
        kind: scatter
        width: 7
        dataset: projection
        x_axis: x
        by_segment: true
        metrics: {Y: avg(y)}
        x_axis_number_format: ".3~r"
        row_limit: 20000
        empty: There is no sample of these rows.
    - - title: Who they are
        kind: table
        width: 12
        height: 42
        dataset: segments
        all_columns: [segment, rows, share, rows_at_the_fit, description, typical_members]
        order_by: {rows: desc, segment: asc}
        formats: {rows: ",d", share: ".1%", rows_at_the_fit: ",d"}
    - - title: Each segment's share of a column's total, at the fit
        kind: heat_map
        width: 12
        dataset: totals
        metric: {Share of the total: max(share_of_total)}
        linear_color_scheme: dark_blue
        value_bounds: [0, 1]
        y_axis_format: ".0%"
        empty: No row is in a segment.
    - - {title: How far to trust them, kind: sentence, height: 22, dataset: verdict, all_columns: [verdict]}

  Members:
    - Choose a segment in the filter above. To download a whole list, open its menu (⋮) and choose
      Download. The most typical members, those nearest to their segment's centre, come first.
    - - title: Members today
        kind: list
        width: 12
        dataset: members
        all_columns: [key, segment, distance_to_centre, outlier, labelled]
        order_by: {distance_to_centre: asc, key: asc}
        formats: {distance_to_centre: ".2f"}
        empty: These segments have no members today.

  Profiles:
    - These are the rows of the fit. A **difference** from all rows is in standard deviations, where 0.3 is slight and 1 is
      strong. A rule's **precision** is the share of its matches that are in the segment, and its **coverage** is the share
      of the segment that it matches.
    - - title: Difference from all rows
        kind: heat_map
        width: 12
        dataset: profiles
        metric: {Difference: max(effect)}
        value_bounds: [-2, 2]
        empty: This model's columns are vectors or free text. See its keywords below.
    - - title: Each segment's strongest features
        kind: table
        width: 12
        height: 62
        dataset: traits
        all_columns: [segment, rank, feature, typical, average, average_of_all_rows, difference, rows_with_a_value]
        order_by: {segment: asc, rank: asc}
        formats: {difference: "+.2f", rows_with_a_value: ",d"}
        empty: These segments have no profiles, which vectors and free text don't give.
    - - title: Rules
        kind: table
        width: 8
        height: 42
        dataset: segments
        where: condition <> 'TRUE'
        all_columns: [segment, condition, precision, coverage]
        order_by: {segment: asc}
        formats: {precision: ".0%", coverage: ".0%"}
        empty: This model has no columns that a rule could use.
      - title: Keywords (share of texts)
        kind: table
        width: 4
        height: 42
        dataset: keywords
        all_columns: [segment, keywords]
        order_by: {segment: asc}
        empty: This model describes no free text, or no word stands out.

  Movement:
    - - {title: What has moved, kind: sentence, dataset: latest_scoring, all_columns: [movement]}
    - - title: Rows gained and lost in the latest scoring
        kind: segment_bars
        width: 5
        height: 42
        where: change IS NOT NULL AND size_rank <= 12
        metrics: {Change: sum(change)}
        y_axis_format: "+,d"
        empty: &not_scored This version has not scored any rows yet.
      - title: Share of all rows that changed segment, in each scoring of this version
        kind: lines
        width: 7
        height: 42
        dataset: scorings
        metrics: {Moved: avg(moved)}
        y_axis_format: ".1~%"
        empty: *not_scored
    - - title: Moves in the latest scoring
        kind: table
        width: 6
        height: 62
        dataset: movement
        where: moved
        all_columns: [moved_from, segment, rows, share_of_origin]
        headings: {segment: Moved to}
        order_by: {rows: desc, moved_from: asc, segment: asc}
        formats: {rows: ",d", share_of_origin: ".1%"}
        empty: &nobody Nobody moved between these segments, or this version has not scored any rows yet.
      - title: Who moved
        kind: list
        width: 6
        dataset: moves
        all_columns: [key, moved_from, segment]
        headings: {segment: Moved to}
        order_by: {moved_from: asc, segment: asc, key: asc}
        empty: *nobody
    - - title: Shares today
        kind: segment_bars
        width: 5
        metrics: {Share: sum(share)}
        y_axis_format: ".0%"
      - title: Their shares over time, under the version published at each date
        kind: lines
        width: 7
        dataset: shares
        empty: Only the 12 largest segments are drawn.
        by_segment: true
        metrics: {Share: avg(share)}
        y_axis_format: ".0%"

  Drift:
    - - {title: What is compared, kind: sentence, dataset: latest_scoring, all_columns: [drift]}
    - "**PSI**, the population stability index, says how much a column's spread of values has changed since the fit. Under
      0.1 is stable, and over 0.25 is a reason to refit. **(distance to centre)** is no column of yours. It is how far rows
      lie from the centre of their segment, and it grows when the segments no longer suit them."
    - - title: Features at the fit and in the latest scoring
        kind: table
        width: 7
        dataset: feature_drift
        all_columns: [feature, average_at_the_fit, average_now, PSI, verdict]
        order_by: {PSI: desc, feature: asc}
        formats: {PSI: ".2f"}
        empty: *not_scored
      - title: Segment shares of all rows, at the fit and today
        kind: bars
        width: 5
        dataset: segments
        where: size_rank <= 12
        x_axis: segment
        metrics: {At the fit: max(fit_share), Today: max(share)}
        x_axis_sort: Today
        show_legend: true
        y_axis_format: ".0%"
    - - title: PSI in each whole scoring of this version
        kind: heat_map
        width: 6
        dataset: drift_history
        x_axis: scoring
        groupby: feature
        metric: {PSI: max(psi)}
        linear_color_scheme: dark_blue
        value_bounds: [0, 0.5]
        y_axis_format: ".2f"
        empty: This version has not yet scored all of its rows.
      - title: Shift within segments since the fit, in standard deviations
        kind: heat_map
        width: 6
        dataset: profile_drift
        metric: {Shift: max(shift)}
        value_bounds: [-1, 1]
        empty: This needs numeric features, and a latest scoring that covers all rows.

  Quality:
    - - title: Measures of the published version
        kind: table
        width: 7
        height: 40
        dataset: measures
        all_columns: [measure, value, how_to_read_it]
        order_by: {place: asc}
        formats: {value: ",.2f"}
        empty: A single segment has nothing to be compared with.
      - title: Silhouette by segment (1 is best)
        kind: segment_bars
        width: 5
        height: 40
        where: silhouette IS NOT NULL AND size_rank <= 12
        metrics: {Silhouette: max(silhouette)}
        show_value: false  # Superset loses some of these labels
        y_axis_format: ".2f"
        empty: A single segment has nothing to be compared with.
    - - title: Warnings
        kind: table
        width: 7
        height: 34
        dataset: warnings
        all_columns: [about, message]
        order_by: {about: asc, message: asc}
        empty: There are no warnings.
      - title: Methods tried
        kind: table
        width: 5
        height: 34
        dataset: methods
        all_columns: [method, segments, score, chosen]
        order_by: {score: desc}
        formats: {score: ".2f"}
        empty: Only the algorithm auto compares methods.
    - - title: Which columns were used, and how
        kind: table
        width: 8
        dataset: columns
        all_columns: [column, role, treatment, reason]
        order_by: {position: asc}
        empty: This version was fitted before dbcluster recorded that. A refit will have it.
      - title: Groups
        kind: table
        width: 4
        dataset: groups
        all_columns: [group, segments, rows, verdict]
        order_by: {group: asc}
        formats: {rows: ",d"}
        empty: This model was fitted without group_by.

  Versions:
    - - title: Versions
        kind: table
        width: 12
        height: 28
        dataset: versions
        all_columns: [version, state, fitted, method, segments, labelled, left_out, verdict, silhouette]
        order_by: {version: desc}
        formats: {labelled: ",d", left_out: ",d", silhouette: ".2f"}
    - - title: What each version did to the segments
        kind: table
        width: 7
        dataset: segment_events
        all_columns: [version, segment, event, rows_at_the_fit]
        order_by: {version: desc, segment_id: asc}
        formats: {rows_at_the_fit: ",d"}
      - title: What was published when
        kind: table
        width: 5
        dataset: publications
        all_columns: [published, version, segments, rows]
        order_by: {published: desc}
        formats: {rows: ",d"}

  Queue:
    - - title: Live workers
        kind: number
        width: 3
        dataset: workers
        metric: {Workers: "count(*) FILTER (WHERE state <> 'silent')"}
      - title: Jobs waiting
        kind: number
        width: 3
        dataset: queue
        where: status = 'queued'
        metric: {Jobs: sum(jobs)}
      - title: Jobs failed in the last day
        kind: number
        width: 3
        dataset: queue
        where: status = 'failed'
        metric: {Jobs: sum(jobs)}
      - title: Checked at (UTC)
        kind: number
        width: 3
        dataset: queue
        metric: {Time: "max(now() AT TIME ZONE 'UTC')"}
        time_format: "%-d %b, %H:%M"
    - - title: Jobs that are open or ended in the last day
        kind: table
        width: 12
        height: 34
        dataset: queue
        all_columns: [status, jobs, mean_wait_seconds, mean_run_seconds]
        order_by: {jobs: desc, status: asc}
        formats: {jobs: ",d", mean_wait_seconds: ",.2f", mean_run_seconds: ",.2f"}
    - - title: Workers
        kind: table
        width: 12
        height: 30
        dataset: workers
        all_columns: [name, state, last_heartbeat, started_at, threads, memory_limit]
        order_by: {last_heartbeat: desc}
        empty: No worker has been seen in the last hour, so no job will run.
