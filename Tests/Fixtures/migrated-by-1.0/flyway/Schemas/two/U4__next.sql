DELETE FROM log WHERE entry = 'V4';
