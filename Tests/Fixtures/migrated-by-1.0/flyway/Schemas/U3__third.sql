DELETE FROM log WHERE entry IN ('V3', '${third}');
