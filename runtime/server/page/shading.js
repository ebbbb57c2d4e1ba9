// The constants with which both renderers turn an intensity, from 0 to 1, into a color.

export const COLOR_RAMP = [[84, 46, 66], [164, 76, 64], [232, 130, 72], [255, 190, 122], [255, 240, 208]];
// A vertex color is multiplied by COLOR_GAIN * intensity + AMBIENT_GAIN. HIGHLIGHT_GAIN shades black too.
export const AMBIENT_GAIN = 0.3;
export const COLOR_GAIN = 0.85;
export const HIGHLIGHT_GAIN = 0.1;
